#!/usr/bin/env python3
"""Simulates Foresail on eight services, beside peers that know the engine's costs and are tuned with hindsight.

    benches/planner/worlds.py target/release/foresail DATA [WORLD ...]

docs/results.md says what the folder DATA holds. Exits 1 if a world is over 1.3% late, or if Foresail costs more
than the best peer by geometric mean.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

from services import TUNED_ON, WORLDS, run_rules
from simulating import MOST_LATE, Run, cost_at, format_ratio, print_row

PEERS = {"hpa": "HPA", "token-load": "Token load", "holt-winters": "Holt-Winters", "fixed": "Fixed capacity"}
FORESIGHT = "Perfect foresight"
# Being less late than this earns Foresail nothing in the comparison.
LEAST_LATE = 0.008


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
    names: list[str] = args.worlds or list(TUNED_ON)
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
