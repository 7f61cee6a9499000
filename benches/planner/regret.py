#!/usr/bin/env python3
"""Advises on the first part of a history, and bills the rest.

    benches/planner/regret.py target/release/foresail DATA

Regret is what a rule's one purchase costs over the best one with hindsight. Exits 1 unless Foresail's mean regret is
the lowest, or if it is dearer than all on-demand where a fall was visible.
"""

import argparse
import csv
import json
import math
import random
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import mean

from simulating import print_row

GPUS_PER_NODE = 8
MEAN_GPUS = 64
# Of the on-demand price: about what one year and three years cost on Google's H100 machines.
RESERVED_PRICES = (0.69, 0.44)
WEEK = 168
SEEN_WEEKS, TERM_WEEKS = 13, 52
RULES = ("Foresail", "0.1", "P80", "P95")
MONDAY = 1_767_571_200


@dataclass(frozen=True)
class Course:
    """Use against its start, by the week. The advice is given after week 13."""

    level: Callable[[float], float]
    is_visible_fall: bool = False


COURSES = {
    "flat": Course(lambda week: 1.0),
    "grows by half a year": Course(lambda week: 1 + week / 104),
    "doubles every half year": Course(lambda week: 2 ** (week / 26)),
    "grows, then stays": Course(lambda week: 1 + min(week, 13) / 26),
    "grows, then falls": Course(lambda week: max(0.3, 1.5 - abs(week - 13) / 26)),
    "falls by half a year": Course(lambda week: 1 - week / 104, is_visible_fall=True),
    "halves every quarter": Course(lambda week: 2 ** (-week / 13), is_visible_fall=True),
    "falls to nothing in half a year": Course(lambda week: max(0.0, 1 - week / 26), is_visible_fall=True),
    "falls, then stays": Course(lambda week: 1 - min(week, 13) / 26, is_visible_fall=True),
    "halved 3 weeks before": Course(lambda week: 1.0 if week < 10 else 0.5, is_visible_fall=True),
    "doubled 5 weeks before": Course(lambda week: 1.0 if week < 8 else 2.0),
    "halves 13 weeks after": Course(lambda week: 1.0 if week < 26 else 0.5),
    "doubles 13 weeks after": Course(lambda week: 1.0 if week < 26 else 2.0),
}


@dataclass(frozen=True)
class History:
    """GPUs in each hour."""

    seen: list[int]
    billed: list[int]


def hourly_gpus(path: Path) -> list[float]:
    """A trace's hours, as GPUs in proportion to its requests."""
    hours: dict[int, list[float]] = defaultdict(list)
    with path.open() as file:
        for row in csv.DictReader(file):
            if row["requests"]:
                hours[int(datetime.fromisoformat(row["timestamp"]).timestamp()) // 3600].append(float(row["requests"]))
    levels = [mean(hours[hour]) for hour in sorted(hours)]
    scale = MEAN_GPUS / mean(levels)
    return [level * scale for level in levels]


def synthetic(week: list[float], course: Course, seed: str) -> History:
    """A real week on a course. Each day is about 8% off, and half of that carries over to the next."""
    draws, noise, gpus = random.Random(seed), 0.0, []
    for hour in range((SEEN_WEEKS + TERM_WEEKS) * WEEK):
        if hour % 24 == 0:
            noise = 0.5 * noise + draws.gauss(0, 0.07)
        gpus.append(math.ceil(week[hour % WEEK] * course.level(hour / WEEK) * math.exp(noise)))
    return History(gpus[: SEEN_WEEKS * WEEK], gpus[SEEN_WEEKS * WEEK :])


def in_nodes(gpus: list[int]) -> list[int]:
    return sorted(math.ceil(level / GPUS_PER_NODE) for level in gpus)


def bills(gpus: list[int], price: float, most: int) -> list[float]:
    """For each number of nodes reserved."""
    hours = Counter(in_nodes(gpus))
    return [
        reserved * price * len(gpus) + sum(max(0, nodes - reserved) * count for nodes, count in hours.items())
        for reserved in range(most + 1)
    ]


def advised(binary: str, gpus: list[int], price: float) -> int:
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        file.write("timestamp,replicas\n")
        file.writelines(f"{MONDAY + 3600 * hour},{level}\n" for hour, level in enumerate(gpus))
        file.flush()
        flags = f"--price reserved={price} on-demand=1 --gpus-per-node {GPUS_PER_NODE} --output json".split()
        printed = subprocess.run([binary, "cost", "--usage", file.name, *flags], capture_output=True, check=True)
    return int(json.loads(printed.stdout)["commitments"][0]["addNodes"])


def regrets(binary: str, history: History, price: float) -> dict[str, float]:
    """Each rule's, and that of reserving nothing."""
    nodes = in_nodes(history.seen)
    own = advised(binary, history.seen, price)
    most = max(own, nodes[-1], in_nodes(history.billed)[-1])
    so_far, to_come = bills(history.seen, price, most), bills(history.billed, price, most)
    percentiles = [nodes[math.ceil(share * len(nodes)) - 1] for share in (0.8, 0.95)]
    counts = dict(zip(RULES, [own, so_far.index(min(so_far)), *percentiles], strict=True)) | {"none": 0}
    return {rule: to_come[count] / min(to_come) - 1 for rule, count in counts.items()}


def worlds(data: Path, seed: int) -> Iterator[tuple[str, bool, list[History]]]:
    traces = {path.stem: hourly_gpus(path) for path in sorted((data / "demand").glob("*.csv"))}
    traces = {name: gpus for name, gpus in traces.items() if len(gpus) > 1.8 * WEEK}
    whole = [[math.ceil(level) for level in gpus] for gpus in traces.values()]
    yield f"{len(traces)} real traces of two weeks", False, [History(gpus[:WEEK], gpus[WEEK:]) for gpus in whole]
    for name, course in COURSES.items():
        histories = [synthetic(gpus[:WEEK], course, f"{seed} {name} {trace}") for trace, gpus in traces.items()]
        yield name, course.is_visible_fall, histories


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    print_row(["Use", *RULES])
    print_row(["---"] * (1 + len(RULES)))
    means, falls = [], []
    for name, is_visible_fall, histories in worlds(args.data, args.seed):
        runs = [regrets(args.binary, history, price) for history in histories for price in RESERVED_PRICES]
        means.append({rule: mean(run[rule] for run in runs) for rule in RULES})
        falls += runs if is_visible_fall else []
        print_row([name, *(f"{means[-1][rule]:.1%}" for rule in RULES)])
    overall = {rule: mean(row[rule] for row in means) for rule in RULES}
    losses = {rule: sum(run[rule] > run["none"] + 1e-9 for run in falls) for rule in RULES}
    print_row(["**Mean**", *(f"{overall[rule]:.1%}" for rule in RULES)])
    print_row([f"Dearer than on-demand, of {len(falls)} visible falls", *(str(losses[rule]) for rule in RULES)])
    return int(min(overall, key=overall.__getitem__) != "Foresail" or losses["Foresail"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
