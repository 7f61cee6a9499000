#!/usr/bin/env python3
"""Simulates mixes of eight services on one budget of GPUs, beside fixed shares and a reactive share by priority.

    benches/planner/budget.py target/release/foresail DATA [MIX ...]

Exits 1 if a service is over 1.3% late on any number of GPUs, if Foresail needs over 0.85 of the fixed shares' GPUs or
more than the reactive share, or if a service of the top priority is over 1.3% late with a fifth too few GPUs.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from services import LARGE, SERIAL, SMALL, USUAL_START, World, write_inputs
from simulating import MOST_LATE, format_ratio, print_row, simulate

PRIORITIES = [100, 100, 50, 50, 50, 10, 10, 10]
RULES = ["Foresail", "Fixed shares", "Reactive share"]
MORE_THAN_ENOUGH = 1000
# Each trace ends on a Thursday's night.
TRACES = {
    "code": ("tokens/azure_llm2024_code.csv", "2024-05-17"),
    "chat": ("demand/servegen_m_mid.csv", "2025-01-17"),
    "client-66": ("demand/servegen_m_mid_client66.csv", "2025-01-17"),
    "client-93": ("demand/servegen_m_mid_client93.csv", "2025-01-17"),
    "web": ("demand/nasa_http_1995_jul.csv", "1995-07-14T04:00:00Z"),
    "app-2aec": ("demand/azure_fn2019_2aec780b.csv", "2019-07-26"),
    "app-3858": ("demand/azure_fn2019_38589360.csv", "2019-07-26"),
    "app-9c61": ("demand/azure_fn2019_9c61f960.csv", "2019-07-26"),
}


def chat(trace: str, engine: str, replicas: float, flags: str = "") -> World:
    demand, until = TRACES[trace]
    flags = f"{engine} --balancer least-loaded --scale-to {replicas} {USUAL_START} {flags}"
    return World(demand, until, "requests/azure_llm2023_conv.csv", {"queueWait": "5s"}, flags)


def code(trace: str, replicas: float) -> World:
    return replace(chat(trace, LARGE, replicas), lengths="requests/azure_llm2023_code.csv")


def images(trace: str, replicas: float) -> World:
    return replace(chat(trace, SERIAL, replicas), lengths=None, objective={"queueWait": "10s"})


# In order of falling priority.
MIXES = {
    "alike": {trace: chat(trace, LARGE, 5) for trace in TRACES if trace != "code"} | {"code": code("code", 5)},
    "unlike": {
        "code": code("code", 10),
        "app-3858": chat("app-3858", SMALL, 2),
        "client-93": chat("client-93", LARGE, 6, "--scale-lengths 2,2"),
        "web": images("web", 10),
        "app-9c61": chat("app-9c61", SMALL, 2),
        "client-66": chat("client-66", LARGE, 8, "--scale-lengths 4,2"),
        "app-2aec": images("app-2aec", 12),
        "chat": chat("chat", LARGE, 3),
    },
}


def play(binary: str, data: Path, mix: dict[str, World], gpus: int, flags: list[str]) -> Any:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        services = []
        for service, world in mix.items():
            words = write_inputs(world, service, data, folder)
            services.append({flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)})
        members = [
            {"namespace": "default", "scaler": service, "priority": priority}
            for service, priority in zip(mix, PRIORITIES, strict=True)
        ]
        head = {"apiVersion": "foresail.dev/v1alpha1", "kind": "GpuBudget", "metadata": {"name": "mix"}}
        budget, listed = folder / "budget.yaml", folder / "services.yaml"
        budget.write_text(json.dumps({**head, "spec": {"gpus": gpus, "members": members}}))
        listed.write_text(json.dumps(services))
        return simulate(binary, ["--budget", str(budget), "--services", str(listed), *flags])


def measure(binary: str, data: Path, name: str) -> bool:
    mix = MIXES[name]
    summary = play(binary, data, mix, MORE_THAN_ENOUGH, [])
    unlimited, needs = summary["services"], {need["rule"]: need for need in summary["needs"]}
    own, fixed, reactive = (needs[rule]["gpus"] for rule in RULES)
    too_few = int(0.8 * own)
    short = play(binary, data, mix, too_few, ["--no-tuning"])["services"]

    print(f"\n{name}: late requests\n")
    header = ["Service", "Priority", "No limit", "Held to", *RULES, "A fifth too few"]
    print_row(header)
    print_row("---" for _ in header)
    for index, service in enumerate(mix):
        shares = [unlimited[index]["lateShare"], unlimited[index]["toleratedLateShare"]]
        shares += [*(needs[rule]["lateShares"][index] for rule in RULES), short[index]["lateShare"]]
        print_row([service, str(PRIORITIES[index]), *(f"{share:.2%}" for share in shares)])
    print_row(["GPUs", "", "", "", *(f"{gpus:.0f}" if gpus else "none" for gpus in (own, fixed, reactive, too_few))])
    of_fixed, of_reactive = (own / gpus if gpus else None for gpus in (fixed, reactive))
    print(f"\nAgainst fixed shares {format_ratio(of_fixed)}, against the reactive share {format_ratio(of_reactive)}.")
    top_holds = all(row["lateShare"] <= MOST_LATE for row in short if row["priority"] == PRIORITIES[0])
    all_hold = all(row["lateShare"] <= MOST_LATE for row in unlimited)
    return all_hold and (of_fixed or 0) <= 0.85 and (of_reactive or 0) <= 1 and top_holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("data", type=Path)
    parser.add_argument("mixes", nargs="*", metavar="MIX", help=", ".join(MIXES))
    args = parser.parse_args()
    if unknown := set(args.mixes) - set(MIXES):
        parser.error(f"no mix is named {', '.join(sorted(unknown))}")
    results = [measure(args.binary, args.data, name) for name in args.mixes or MIXES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
