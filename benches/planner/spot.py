#!/usr/bin/env python3
"""Simulates Foresail and SpotHedge on two traces of demand and three recordings of spot capacity.

    benches/planner/spot.py target/release/foresail DATA

docs/results.md says what the folder DATA holds. Exits 1 if a run is over 1.3% late, or if Foresail spends more than
SpotHedge at equal lateness by geometric mean.
"""

import argparse
from itertools import product
from pathlib import Path
from statistics import geometric_mean

from simulating import MOST_LATE, Run, cost_at, format_ratio, print_row, simulate

FLEET = "--scale-to 16 --reserved 4"
# With the day from which each is scored.
DEMANDS = {
    "Azure": ("demand/azure_llm2024_code.csv", "2024-05-12"),
    "ServeGen": ("demand/servegen_m_mid.csv", "2025-01-13"),
}
AWS = "--price on-demand=3.06 --price us-east-2:spot=0.459 --price us-west-2:spot=0.887"
GCP = "--price on-demand=29.39 --price asia:spot=19.44 --price europe:spot=13.54 --price us:spot=15.42 --notice 30s"
MARKETS = {
    "AWS 16": ("spot/availability_16-node_aws-08-27-2023.csv", AWS),
    "AWS 4": ("spot/preemption_4-node_aws-08-03-2023.csv", f"{AWS} --price us-east-1:spot=0.612"),
    "GCP": ("spot/availability_gcp_a100.csv", GCP),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("data", type=Path)
    args = parser.parse_args()

    header = ["Demand", "Spot", "Late", "Against SpotHedge", "Against on-demand", "On-demand late", "50/50 late"]
    print_row(header)
    print_row("---" for _ in header)
    against_hedge, worst_late = [], 0.0
    for demand, market in product(DEMANDS, MARKETS):
        trace, first_day = DEMANDS[demand]
        recording, prices = MARKETS[market]
        files = ["--demand", str(args.data / trace), "--spot", str(args.data / recording)]
        result = simulate(args.binary, [*files, "--from", first_day, *FLEET.split(), *prices.split()])
        own, on_demand, half = (Run(row["spend"], row["lateShare"]) for row in result["strategies"][:3])
        hedges = [Run(row["spend"], row["lateShare"]) for row in result["spotHedgeTrials"]]
        # Where Foresail is less late than SpotHedge can be, it is compared with SpotHedge's least late run.
        hedge_cost = cost_at(hedges, max(own.late, min(run.late for run in hedges)))
        ratio = own.cost / hedge_cost if hedge_cost else None
        spend = [format_ratio(ratio), format_ratio(own.cost / on_demand.cost)]
        print_row([demand, market, f"{own.late:.2%}", *spend, f"{on_demand.late:.2%}", f"{half.late:.2%}"])
        worst_late = max(worst_late, own.late)
        if ratio:
            against_hedge.append(ratio)
    mean = geometric_mean(against_hedge)
    print(f"\nAt worst {worst_late:.2%} late. Spend against SpotHedge: {mean:.2f}.")
    return 0 if worst_late <= MOST_LATE and mean <= 1 else 1


if __name__ == "__main__":
    raise SystemExit(main())
