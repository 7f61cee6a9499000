#!/usr/bin/env python3
"""Simulates prefill and decode on traces whose lengths drift.

    benches/planner/roles.py target/release/foresail DATA

The peer sizes each role by its tokens. It knows the role's true costs, and is tuned with hindsight. Exits 1 if a world
is over 1.3% late, or if Foresail costs more than the peer by geometric mean.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

from services import LARGE, USUAL_START, World, run_rules
from simulating import MOST_LATE, cost_at, format_ratio, print_row

OBJECTIVE = {"timeToFirstToken": "2500ms", "interTokenLatency": "50ms"}
WORLDS = {
    "code": World(
        demand="tokens/azure_llm2024_code.csv",
        until="2024-05-17",
        lengths="requests/azure_llm2023_code.csv",
        objective=OBJECTIVE,
        flags=f"{LARGE} --balancer least-loaded --scale-to 12 {USUAL_START}",
        is_disaggregated=True,
    ),
    "chat": World(
        demand="tokens/servegen_m_mid.csv",
        until="2025-01-17",
        lengths="requests/azure_llm2023_conv.csv",
        objective=OBJECTIVE,
        flags=f"{LARGE} --balancer least-loaded --scale-to 12 --scale-lengths 5,5 {USUAL_START}",
        is_disaggregated=True,
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("data", type=Path)
    args = parser.parse_args()

    header = ["World", "Late", "Replica-hours", "The peer's, at most 1.3% late", "Ratio", "Ratio at equal lateness"]
    print_row(header)
    print_row("---" for _ in header)
    ratios = []
    for name, world in WORLDS.items():
        runs = run_rules(args.binary, args.data, world, ["token-load"])
        own, peer = runs["Foresail"][0], runs["Token load"]
        cheapest, equally_late = cost_at(peer, MOST_LATE), cost_at(peer, own.late)
        both = [own.cost / cost if cost else None for cost in (cheapest, equally_late)]
        shown = f"{cheapest:.0f}" if cheapest else "-"
        print_row([name, f"{own.late:.2%}", f"{own.cost:.0f}", shown, *map(format_ratio, both)])
        if both[0] and own.late <= MOST_LATE:
            ratios.append(both[0])
    return 0 if len(ratios) == len(WORLDS) and geometric_mean(ratios) <= 1 else 1


if __name__ == "__main__":
    raise SystemExit(main())
