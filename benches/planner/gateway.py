#!/usr/bin/env python3
"""Simulates the gateway: its routing, stored work in the margin, and a service that sleeps at night.

    benches/planner/gateway.py target/release/foresail DATA [routing | stored | office ...]

Exits 1 if a run with the gateway is over 1.3% late, if it needs over 0.85 of the GPU-hours of a random balancer, if
stored work misses a deadline or, due in a day, adds over 3%,
or if the office service costs no less at zero.
"""

import argparse
import csv
import json
import random
import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from services import SMALL, TUNED_ON, USUAL_START, World, write_inputs
from simulating import MOST_LATE, Run, print_row, simulate

OFFICE = World(
    demand="tokens/azure_llm2024_code.csv",
    until="2024-05-17",
    lengths="requests/azure_llm2023_code.csv",
    objective={"queueWait": "5s"},
    flags=f"{SMALL} --scale-to 2 {USUAL_START}",
)
# In minutes of the trace's UTC day, which are its working hours. Each day begins and ends up to half an hour later.
OFFICE_HOURS = (13 * 60, 22 * 60)
LATEST_MINUTES = 30
# In the tight one, work that arrives at the peak cannot wait for the night, so it needs replicas of its own.
USUAL_WINDOW, TIGHT_WINDOW = "24h", "3h"


def behind(balancer: str, world: World) -> World:
    return replace(world, flags=re.sub(r"--balancer \S+", "", world.flags) + f" --balancer {balancer}")


def play(binary: str, data: Path, world: World, prepare: Callable[[Path], None] = lambda _: None) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags = write_inputs(world, "model", data, Path(folder))
        prepare(Path(folder))
        return simulate(binary, [*flags, "--peers"])


def own_run(summary: Any) -> Run:
    return Run(summary["rules"][0]["replicaHours"], summary["rules"][0]["lateShare"])


def describe(run: Run) -> str:
    return f"{run.cost:.0f} at {run.late:.2%}"


def print_header(cells: list[str]) -> None:
    print("\nReplica-hours, and late requests\n")
    print_row(cells)
    print_row("---" for _ in cells)


def routing(binary: str, data: Path) -> bool:
    print_header(["Service", "Random", "Least loaded", "Gateway", "Against random"])
    met = True
    for name in ("long-context", "images"):
        worlds = [behind(balancer, TUNED_ON[name]) for balancer in ("random", "least-loaded", "gateway")]
        at_random, least_loaded, gateway = (own_run(play(binary, data, world)) for world in worlds)
        ratio = gateway.cost / at_random.cost
        print_row([name, *map(describe, (at_random, least_loaded, gateway)), f"{ratio:.2f}"])
        met &= ratio <= 0.85 and gateway.late <= MOST_LATE
    return met


def stored(binary: str, data: Path) -> bool:
    print_header(["Service", "Due in", "Without", "With a tenth", "More", "Finished", "Missed the deadline"])
    met = True
    for name in ("code", "long-context", "images"):
        world = behind("gateway", TUNED_ON[name])
        without = own_run(play(binary, data, world))
        for window in (USUAL_WINDOW, TIGHT_WINDOW):
            flags = f"{world.flags} --stored-work 0.1 --stored-window {window}"
            summary = play(binary, data, replace(world, flags=flags))
            run, work = own_run(summary), summary["storedWork"]
            more = run.cost / without.cost - 1
            finished = f"{work['finished'] / work['requests']:.1%}"
            print_row([name, window, describe(without), describe(run), f"{more:+.1%}", finished, str(work["expired"])])
            met &= run.late <= MOST_LATE and work["expired"] == 0 and (more <= 0.03 or window == TIGHT_WINDOW)
    return met


def keep_office_hours(path: Path) -> None:
    with path.open() as file:
        header, *rows = csv.reader(file)
    for row in rows:
        time = datetime.fromisoformat(row[0])
        luck = random.Random(time.toordinal())
        opens, closes = (minute + luck.uniform(0, LATEST_MINUTES) for minute in OFFICE_HOURS)
        if time.weekday() >= 5 or not opens <= 60 * time.hour + time.minute < closes:
            row[1:] = ["0"] * len(row[1:])
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def office(binary: str, data: Path) -> bool:
    def with_minimum(replicas: int) -> Run:
        def prepare(folder: Path) -> None:
            keep_office_hours(folder / "model-demand.csv")
            scaler = json.loads((folder / "model-scaler.yaml").read_text())
            scaler["spec"] |= {"minReplicas": replicas, "metrics": {"router": {"type": "foresail"}}}
            (folder / "model-scaler.yaml").write_text(json.dumps(scaler))

        return own_run(play(binary, data, OFFICE, prepare))

    print_header(["Service", "minReplicas: 1", "minReplicas: 0", "Ratio"])
    one, zero = with_minimum(1), with_minimum(0)
    print_row(["office", describe(one), describe(zero), f"{zero.cost / one.cost:.2f}"])
    return zero.cost < one.cost and zero.late <= MOST_LATE


PARTS = {"routing": routing, "stored": stored, "office": office}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")
    results = [PARTS[name](args.binary, args.data) for name in args.parts or PARTS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
