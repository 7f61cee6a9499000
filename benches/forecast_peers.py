"""Times Prophet's and AutoARIMA's fits for benches/forecast.rs.

Reads a JSON list of requests a minute, and writes a JSON object of CPU seconds. Imports and a first,
small fit of each are not timed.
"""

import json
import logging
import os
import sys
from collections.abc import Callable

import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]
from prophet import Prophet  # type: ignore[import-not-found, import-untyped, unused-ignore]
from statsforecast.models import AutoARIMA  # type: ignore[import-not-found, import-untyped, unused-ignore]


def fit_prophet(counts: list[float]) -> None:
    times = pd.date_range("2026-01-05", periods=len(counts), freq="min")
    model = Prophet(daily_seasonality=True, weekly_seasonality=False, yearly_seasonality=False)
    model.fit(pd.DataFrame({"ds": times, "y": counts}))


def fit_arima(counts: list[float]) -> None:
    AutoARIMA().fit(np.array(counts))


def cpu_seconds(fit: Callable[[list[float]], None], counts: list[float]) -> float:
    """Counts child processes too, since Prophet runs Stan in one."""
    fit(counts[:200])
    before = sum(os.times()[:4])
    fit(counts)
    return sum(os.times()[:4]) - before


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    demand = json.load(sys.stdin)
    print(json.dumps({"Prophet": cpu_seconds(fit_prophet, demand), "AutoARIMA": cpu_seconds(fit_arima, demand)}))
