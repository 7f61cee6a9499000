#!/usr/bin/env python3
"""Simulates Foresail on eight services, beside peers that know the engine's costs and are tuned with hindsight.

    benches/planner/worlds.py target/release/foresail DATA [WORLD ...]

docs/simulation.md says what the folder DATA holds. Exits 1 if a world is over 1.3% late, or if Foresail costs more
than the best peer by geometric mean.
"""

import argparse
import csv
import json
import tempfile
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean

from simulating import MOST_LATE, Run, cost_at, format_ratio, print_row, simulate

# Qwen3-32B on two H100s, Llama-3.1-8B on one, and an image model that takes 3 s for one request at a time.
LARGE = "--engine pass=13.3e-3,prompt-token=48.7e-6,request=33.3e-6,cached-token=42.9e-9,cache=301760"
SMALL = "--engine pass=5.3e-3,prompt-token=19.1e-6,request=13.7e-6,cached-token=41.4e-9,cache=432960"
SERIAL = "--engine pass=0.1 --concurrency 1"
USUAL_START = "--startup-time 5m --node-launch-time 4m"
CONTEXT_TOKENS = 32_768
IMAGE_STEPS = 30

PEERS = {"hpa": "HPA", "token-load": "Token load", "holt-winters": "Holt-Winters", "fixed": "Fixed capacity"}
FORESIGHT = "Perfect foresight"
# Being less late than this earns Foresail nothing in the comparison.
LEAST_LATE = 0.008


@dataclass(frozen=True)
class World:
    demand: str
    # The trace is cut after nine days, and the last two are scored.
    until: str
    # None for requests that are all alike.
    lengths: str | None
    objective: dict[str, str]
    flags: str


WORLDS = {
    "code": World(
        demand="tokens/azure_llm2024_code.csv",
        until="2024-05-17",
        lengths="requests/azure_llm2023_code.csv",
        objective={"queueWait": "5s"},
        flags=f"{LARGE} --balancer random --scale-to 10 {USUAL_START}",
    ),
    "code-first-token": World(
        demand="tokens/azure_llm2024_code.csv",
        until="2024-05-17",
        lengths="requests/azure_llm2023_code.csv",
        objective={"timeToFirstToken": "2500ms"},
        flags=f"{LARGE} --balancer least-loaded --scale-to 10 {USUAL_START}",
    ),
    "chat-drifting": World(
        demand="tokens/servegen_m_mid.csv",
        until="2025-01-15",
        lengths="requests/azure_llm2023_conv.csv",
        objective={"queueWait": "5s"},
        flags=f"{LARGE} --balancer random --scale-to 10 --scale-lengths 5,5 {USUAL_START}",
    ),
    "chat-streaming": World(
        demand="demand/servegen_m_mid_client93.csv",
        until="2025-01-15",
        lengths="requests/azure_llm2023_conv.csv",
        objective={"timeToFirstToken": "2500ms", "interTokenLatency": "50ms"},
        flags=f"{LARGE} --balancer random --scale-to 8 {USUAL_START}",
    ),
    "long-context": World(
        demand="demand/servegen_m_mid_client66.csv",
        until="2025-01-15",
        lengths="requests/mooncake_conversation.csv",
        objective={"queueWait": "5s"},
        flags=f"{LARGE} --balancer random --scale-to 12 {USUAL_START}",
    ),
    "reasoning": World(
        demand="demand/azure_fn2019_2aec780b.csv",
        until="2019-07-24",
        lengths="requests/azure_llm2023_conv.csv",
        objective={"timeToFirstToken": "5s", "interTokenLatency": "50ms"},
        flags=f"{LARGE} --balancer least-loaded --scale-to 16 --scale-lengths 1,8"
        " --startup-time 9m15s --node-launch-time 5m",
    ),
    "small-fleet": World(
        demand="demand/azure_fn2019_9c61f960.csv",
        until="2019-07-24",
        lengths="requests/azure_llm2023_conv.csv",
        objective={"queueWait": "5s"},
        flags=f"{SMALL} --balancer random --scale-to 2.5 --startup-time 2m45s --node-launch-time 3m",
    ),
    "images": World(
        demand="demand/nasa_http_1995_jul.csv",
        until="1995-07-10T04:00:00Z",
        lengths=None,
        objective={"queueWait": "10s"},
        flags=f"{SERIAL} --balancer least-loaded --scale-to 12 --startup-time 2m15s --node-launch-time 3m",
    ),
}


def write_demand(world: World, data: Path, path: Path) -> None:
    """Leaves out the steps beside a gap. Those are only partly logged, and would be played as an outage."""
    with (data / world.demand).open() as file:
        header, *rows = csv.reader(file)
    times = [datetime.fromisoformat(row[0]) for row in rows]
    step = min(later - earlier for earlier, later in pairwise(times))
    beside_gap = {time for pair in pairwise(times) if pair[1] - pair[0] > step for time in pair}
    whole = [row for row, time in zip(rows, times, strict=True) if time not in beside_gap]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *whole])


def write_lengths(world: World, data: Path, path: Path) -> None:
    """Cuts each request to the model's context."""
    rows = [[1, IMAGE_STEPS]]
    columns = ["input_tokens", "output_tokens"]
    if world.lengths:
        with (data / world.lengths).open() as file:
            rows = [[min(int(row[column]), CONTEXT_TOKENS) for column in columns] for row in csv.DictReader(file)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])


def write_scaler(world: World, path: Path) -> None:
    """Foresail is told the objective, and nothing about the engine."""
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "model"}, "maxReplicas": 64, "objective": world.objective}
    head = {"apiVersion": "foresail.dev/v1alpha1", "kind": "PredictiveScaler", "metadata": {"name": "model"}}
    path.write_text(json.dumps({**head, "spec": spec}))


def run_rules(binary: str, data: Path, world: World, peers: list[str]) -> dict[str, list[Run]]:
    """Foresail's one run, and every run that tuning made of each peer."""
    with tempfile.TemporaryDirectory() as folder:
        demand, lengths, scaler = (Path(folder, name) for name in ("demand.csv", "lengths.csv", "scaler.yaml"))
        write_demand(world, data, demand)
        write_lengths(world, data, lengths)
        write_scaler(world, scaler)
        flags = ["--demand", str(demand), "--to", world.until, *world.flags.split()]
        flags += ["--requests", str(lengths), "--scaler", str(scaler)]
        summary = simulate(binary, [*flags, f"--peers={','.join(peers)}" if peers else "--peers"])
    rules = [rule for rule in summary["rules"] if rule["setup"] != "default"]
    return {
        rule["rule"]: [Run(trial["replicaHours"], trial["lateShare"]) for trial in rule.get("trials", [rule])]
        for rule in rules
    }


def measure(binary: str, data: Path, name: str, kept: Path | None) -> dict[str, list[Run]]:
    path = kept / f"{name}.json" if kept else None
    if path and path.exists():
        peers = {rule: [Run(*run) for run in runs] for rule, runs in json.loads(path.read_text()).items()}
        return peers | run_rules(binary, data, WORLDS[name], [])
    runs = run_rules(binary, data, WORLDS[name], [*PEERS, "foresight"])
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(runs))
    return runs


def cost_ratio(own: Run, peer: list[Run]) -> float | None:
    """Foresail's cost over the peer's at equal lateness. None if either missed the objective."""
    late = max(own.late, LEAST_LATE, min(run.late for run in peer))
    cost = cost_at(peer, late)
    return own.cost / cost if cost and late <= MOST_LATE else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("data", type=Path)
    parser.add_argument("worlds", nargs="*", metavar="WORLD", help=", ".join(WORLDS))
    parser.add_argument("--keep-peers", type=Path, metavar="FOLDER", help="store the peers' runs here, and reuse them")
    args = parser.parse_args()
    if unknown := set(args.worlds) - set(WORLDS):
        parser.error(f"no world is named {', '.join(sorted(unknown))}")

    header = ["World", "Late", "GPU-hours", *PEERS.values(), "Best peer", FORESIGHT]
    print_row(header)
    print_row("---" for _ in header)
    names: list[str] = args.worlds or list(WORLDS)
    against_best, held = [], 0
    for name in names:
        runs = measure(args.binary, args.data, name, args.keep_peers)
        own = runs["Foresail"][0]
        ratios = [cost_ratio(own, runs[peer]) for peer in PEERS.values()]
        best = max((ratio for ratio in ratios if ratio), default=None)
        costs = [*ratios, best, cost_ratio(own, runs[FORESIGHT])]
        print_row([name, f"{own.late:.2%}", f"{own.cost:.0f}", *map(format_ratio, costs)])
        held += own.late <= MOST_LATE
        if best:
            against_best.append(best)
    mean = geometric_mean(against_best) if against_best else None
    print(f"\n{held} of {len(names)} at most {MOST_LATE:.1%} late. Cost against the best peer: {format_ratio(mean)}.")
    return 0 if held == len(names) and mean is not None and mean <= 1 else 1


if __name__ == "__main__":
    raise SystemExit(main())
