#!/usr/bin/env python3
"""Measures `foresail forecast` far ahead, and on many series at once.

    benches/planner/forecasts.py target/release/foresail DATA week
    benches/planner/forecasts.py target/release/foresail DATA many

`week` forecasts each trace's second week by the hour from its first. `many` fits and forecasts 1,000 series of 7 days of
minutes from one file. Exits 1 if a target is missed.
"""

import argparse
import csv
import json
import random
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from statistics import geometric_mean, mean

from simulating import print_row

WEEK = 168
SERIES = 1000


def read(path: Path) -> dict[int, float]:
    with path.open() as file:
        rows = [row for row in csv.DictReader(file) if row["requests"]]
    return {int(datetime.fromisoformat(row["timestamp"]).timestamp()): float(row["requests"]) for row in rows}


def by_hour(path: Path) -> dict[int, float]:
    hours = defaultdict(list)
    for second, requests in read(path).items():
        hours[second // 3600].append(requests)
    return {hour: mean(steps) for hour, steps in hours.items()}


def next_week(binary: str, data: Path) -> bool:
    print_row(["Trace", "Error, against the same hour last week", "Hours under P90"])
    print_row(["---"] * 3)
    ratios, coverages = [], []
    for path in sorted((data / "demand").glob("*.csv")):
        hours = by_hour(path)
        start = min(hours) + WEEK
        if max(hours) < start + WEEK // 2:
            continue
        with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
            file.write("timestamp,requests\n")
            file.writelines(f"{3600 * hour},{hours.get(hour, '')}\n" for hour in range(start - WEEK, start))
            file.flush()
            command = [binary, "forecast", file.name, "--horizon", "7d", "--output", "json"]
            steps = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["steps"]
        scored = [(hour, step) for hour, step in enumerate(steps, start) if hour in hours and hour - WEEK in hours]
        error = sum(abs(hours[hour] - step["p50"]) for hour, step in scored)
        ratios.append(error / sum(abs(hours[hour] - hours[hour - WEEK]) for hour, _ in scored))
        coverages.append(mean(hours[hour] <= step["p90"] for hour, step in scored))
        print_row([path.stem, f"{ratios[-1]:.2f}", f"{coverages[-1]:.0%}"])
    print_row(["**Mean** (geometric for the error)", f"{geometric_mean(ratios):.2f}", f"{mean(coverages):.0%}"])
    return geometric_mean(ratios) <= 1 and 0.85 <= mean(coverages) <= 0.95


def many_series(binary: str, data: Path) -> bool:
    week = list(read(data / "demand" / "azure_llm2024_code.csv").items())
    draws = random.Random(0)
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        file.write("series,timestamp,requests\n")
        for series in range(SERIES):
            size, shift = draws.uniform(0.05, 2), draws.randrange(len(week))
            levels = week[shift:] + week[:shift]
            rows = zip(week, levels, strict=True)
            file.writelines(f"model-{series},{second},{size * level:.0f}\n" for (second, _), (_, level) in rows)
        file.flush()
        started = time.monotonic()
        subprocess.run([binary, "forecast", file.name], capture_output=True, check=True)
        seconds = time.monotonic() - started
    mebibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"{SERIES:,} series took {seconds:.0f} s and {mebibytes:.0f} MiB. The targets are 120 s and 300 MiB.")
    return seconds <= 120 and mebibytes <= 300


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["week", "many"])
    args = parser.parse_args()
    measure = next_week if args.part == "week" else many_series
    return 0 if measure(args.binary, args.data) else 1


if __name__ == "__main__":
    raise SystemExit(main())
