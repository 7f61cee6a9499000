#!/usr/bin/env python3
"""Takes each of the planner's hand-set numbers out in turn, and simulates services that it was not chosen on.

    benches/planner/ablation.py DATA [NUMBER ...]

It builds a copy of the source in which those numbers are read from the environment. A number that no rule can go
without, such as a memory or a prior, is doubled. Each takes about half a minute of one core.
"""

import argparse
import math
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean, mean

from services import UNTUNED, run_rules
from simulating import Run, print_row

REPOSITORY = Path(__file__).resolve().parents[2]
TUNING = "src/tuning/mod.rs"
NUMBER = re.compile(r"^pub const (\w+): f64 = (.+);$", re.MULTILINE)

# The value at which a number's rule does nothing.
TAKEN_OUT = {
    name: value
    for value, names in {
        0.0: "BEYOND_THE_LONGEST_OUTAGE COMMON_QUEUES CHRONIC_POWER DEBT_GAIN EXPECTED_MINUTES FEWEST_MINUTES FLOOR_EVIDENCE HIDDEN_DEMAND INERTIA LIGHT_LOAD"
        " NEAR_SATURATION RAMP_SPREADS REQUESTS_FOR_USUAL_LENGTHS SAME_SPEED SLOWEST_RAMP"
        " SQUARED_DEBT_GAIN SURPRISING_SHARE SURPRISING_SPREADS TIME_TO_NOTICE_CHANGE UNUSUAL_DRIFT WAIT_AFTER_GROWTH"
        " WAIT_AFTER_START WAIT_AFTER_SURPRISE WINDOW_WITHOUT_FORECAST",
        1e-9: "LIGHTER_THAN_SEEN NARROWEST_SPREAD PASSED_OVER SETTLING_WINDOWS SPREAD_MEMORY_STARTUPS",
        1.0: "AIM BATCH_REACH FAR_PAST_SEEN FULL HEAVIER_THAN_SEEN KEEP_AHEAD KEPT_AFTER_CHANGE LOAD_WEIGHT"
        " NEAR_THE_LIMIT PRIOR_SHARPNESS PROBE SAME_BATCH SMALLEST_USUAL_BATCH STARTUP_QUANTILE"
        " STEP TOLERATED_OVERLOAD",
        1e9: "BEYOND_THE_RECORD FROZEN_SERVICE_TIMES LONGEST_SPELL MOST_CREDIT MOST_DEBT MOST_SHED_A_MINUTE"
        " MOST_UNEXPECTED PACE_EVIDENCE PLAIN_OVERLOAD SPIKE_FACTOR STARTUP_WORTH STEEPEST_RAMP WIDEST_SPREAD WORST_CHRONIC_READING",
    }.items()
    for name in names.split()
}


def read_from_environment(source: Path) -> None:
    """Rewrites the source in this folder so that TUNING_NAME sets the number NAME."""
    value = r'std::env::var("TUNING_\1").map_or(\2, |text| text.parse().unwrap())'
    lazy = rf"pub static \1: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| {value});"
    (source / TUNING).write_text(NUMBER.sub(lazy, (source / TUNING).read_text()))
    for path in (source / "src").rglob("*.rs"):
        text = path.read_text()
        if "tuning::" in text:
            path.write_text(re.sub(r"\btuning::[A-Z_]+\b", r"(*\g<0>)", text))
    crate = source / "src/lib.rs"
    crate.write_text("#![allow(unused_parens)]\n" + crate.read_text())


def build(folder: Path) -> Path:
    source = folder / "source"
    shutil.copytree(REPOSITORY, source, ignore=shutil.ignore_patterns(".git", "target"))
    read_from_environment(source)
    target = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
    subprocess.run(
        ["cargo", "install", "--locked", "--path", source, "--target-dir", target, "--root", folder], check=True
    )
    return folder / "bin/foresail"


def simulate_all(binary: Path, data: Path) -> list[Run]:
    return [run_rules(str(binary), data, world, [])["Foresail"][0] for world in UNTUNED.values()]


def compare(usual: list[Run], changed: list[Run]) -> list[str]:
    pairs = list(zip(usual, changed, strict=True))
    moved = sum(before != after for before, after in pairs)
    late = [100 * (after.late - before.late) for before, after in pairs]
    cost = 100 * (geometric_mean(after.cost / before.cost for before, after in pairs) - 1)
    return [str(moved), f"{mean(late):+.2f}", f"{max(late, key=math.fabs):+.2f}", f"{cost:+.1f}%"]


def main() -> None:
    numbers = {name: float(value) for name, value in NUMBER.findall((REPOSITORY / TUNING).read_text())}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NUMBER", help=f"as in {TUNING}")
    parser.add_argument("--keep-build", type=Path, metavar="FOLDER", help="build here, or reuse what was built here")
    args = parser.parse_args()
    if unknown := set(args.names) - set(numbers):
        parser.error(f"no number is named {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory() as scratch:
        folder: Path = args.keep_build or Path(scratch)
        binary = folder / "bin/foresail" if (folder / "bin/foresail").exists() else build(folder)
        usual = simulate_all(binary, args.data)
        header = ["Number", "Set to", "Services moved", "Points of lateness, mean", "Largest", "Cost"]
        print_row(header)
        print_row("---" for _ in header)
        for name in args.names or numbers:
            value = TAKEN_OUT.get(name, 2 * numbers[name])
            os.environ[f"TUNING_{name}"] = str(value)
            print_row([name, f"{value:g}", *compare(usual, simulate_all(binary, args.data))])
            del os.environ[f"TUNING_{name}"]


if __name__ == "__main__":
    main()
