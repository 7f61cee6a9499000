"""Running `foresail simulate`, and comparing costs at equal lateness."""

import json
import math
import subprocess
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

# A run with more late requests than this has missed an objective of 1% by more than its noise.
MOST_LATE = 0.013
VERDICT_STATUSES = (0, 3, 4)


class Run(NamedTuple):
    cost: float
    late: float


def simulate(binary: str, flags: Sequence[str]) -> Any:
    command = [binary, "simulate", "--output", "json", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode not in VERDICT_STATUSES:
        raise SystemExit(f"{' '.join(command)}\n{result.stderr}")
    return json.loads(result.stdout)


def cost_at(runs: Iterable[Run], late: float) -> float | None:
    """A rule's cost at this share of late requests, along the runs that no other beats on both counts.

    It is None if every run was later.
    """
    frontier: list[Run] = []
    for run in sorted(runs):
        if not frontier or run.late < frontier[-1].late:
            frontier.append(run)
    if late >= frontier[0].late:
        return frontier[0].cost
    for cheap, dear in pairwise(frontier):
        if dear.late <= late:
            along = (log_share(late) - log_share(dear.late)) / (log_share(cheap.late) - log_share(dear.late))
            return dear.cost + along * (cheap.cost - dear.cost)
    return None


def log_share(share: float) -> float:
    return math.log(share + 1e-6)


def format_ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}"


def print_row(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)
