#!/usr/bin/env python3
"""Runs the benchmarks, and writes what they print into docs/results.md.

    benches/results.py DATA [BLOCK ...]

Each block stands between two marks in the page, and the text around it is left alone. All of them take about three
hours, and the timed ones want the machine to themselves. They need the programs that scripts/test installs on PATH, and
haproxy, wrk, and a python3 with prophet and statsforecast.
"""

import argparse
import os
import re
import subprocess
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "results.md"
NOT_TUNED_ON = "office-chat bursty-code late-streams documents large-images small-batches quiet-week"
COMMANDS = {
    "objective": "benches/planner/worlds.py BINARY DATA",
    "not-tuned-on": f"benches/planner/worlds.py BINARY DATA {NOT_TUNED_ON}",
    "vllm": "scripts/vllm-run DATA",
    "accuracy": "cargo bench --bench forecast -- accuracy DATA/demand",
    "little-history": "cargo bench --bench forecast -- accuracy DATA/demand --hours 6 --models blend,regression,network",
    "week-ahead": "benches/planner/forecasts.py BINARY DATA week",
    "forecast-speed": "cargo bench --bench forecast -- speed --python python3",
    "many-series": "benches/planner/forecasts.py BINARY DATA many",
    "spot": "benches/planner/spot.py BINARY DATA",
    "regret": "benches/planner/regret.py BINARY DATA",
    "cost-speed": "cargo bench --bench cost",
    "budget": "benches/planner/budget.py BINARY DATA",
    "budget-speed": "cargo bench --bench budget",
    "roles": "benches/planner/roles.py BINARY DATA",
    "gateway": "benches/planner/gateway.py BINARY DATA",
    "routing": "scripts/vllm-run DATA --routing",
    "gateway-speed": "cargo bench --bench sidecar -- gateway",
    "gateway-memory": "cargo bench --bench sidecar -- memory",
    "wake": "cargo bench --bench cluster -- wake",
    "sidecar-speed": "cargo bench --bench sidecar -- speed",
    "overload": "cargo bench --bench sidecar -- overload",
    "many-scalers": "cargo bench --bench cluster -- scale 1000",
    "simulator-speed": "cargo bench --bench simulate",
}
MISSED_A_TARGET = 1


def processor() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} cores of {name[1] if name else 'an unknown processor'}"


def as_markdown(printed: str) -> str:
    """A benchmark prints either Markdown tables with sentences between them, or columns that are aligned by spaces."""
    lines = printed.strip("\n").splitlines()
    if not any(line.startswith("|") for line in lines):
        return "\n".join(["```text", *lines, "```"])
    runs = ("\n".join(run).strip() for _, run in groupby(lines, key=lambda line: line.startswith("|")))
    return "\n\n".join(run for run in runs if run)


def measure(command: str, binary: Path, data: Path) -> str:
    words = [word.replace("BINARY", str(binary)).replace("DATA", str(data)) for word in command.split()]
    result = subprocess.run(words, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode not in (0, MISSED_A_TARGET) or not result.stdout:
        raise SystemExit(f"{command} failed with status {result.returncode}, so its block stays as it was")
    verdict = " **It misses a target.**" if result.returncode == MISSED_A_TARGET else ""
    return f"`{command}`, on {datetime.now(UTC).date()}, {processor()}.{verdict}\n\n{as_markdown(result.stdout)}"


def write_block(name: str, content: str) -> None:
    before, mark, rest = PAGE.read_text().partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition("<!-- end -->")
    if not end:
        raise SystemExit(f"{PAGE} has no block named {name}")
    PAGE.write_text(f"{before}{mark}{content}\n{end}{after}")


def build() -> Path:
    subprocess.run(["cargo", "build", "--locked", "--release"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "foresail"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of traces that the page describes")
    parser.add_argument("blocks", nargs="*", metavar="BLOCK", help=", ".join(COMMANDS))
    parser.add_argument("--binary", type=Path, help="for the scripts, in place of a new release build")
    args = parser.parse_args()
    if unknown := set(args.blocks) - set(COMMANDS):
        parser.error(f"no block is named {', '.join(sorted(unknown))}")
    binary = args.binary.resolve() if args.binary else build()
    for name in args.blocks or COMMANDS:
        write_block(name, measure(COMMANDS[name], binary, args.data.resolve()))


if __name__ == "__main__":
    main()
