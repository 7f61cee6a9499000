"""The services that the planner is simulated on, each made of public traces."""

import csv
import json
import tempfile
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from simulating import Run, simulate

# Qwen3-32B on two H100s, Llama-3.1-8B on one, and an image model that takes 3 s for one request at a time.
LARGE = "--engine pass=13.3e-3,prompt-token=48.7e-6,request=33.3e-6,cached-token=42.9e-9,cache=301760"
SMALL = "--engine pass=5.3e-3,prompt-token=19.1e-6,request=13.7e-6,cached-token=41.4e-9,cache=432960"
SERIAL = "--engine pass=0.1 --concurrency 1"
USUAL_START = "--startup-time 5m --node-launch-time 4m"
CONTEXT_TOKENS = 32_768
IMAGE_STEPS = 30


@dataclass(frozen=True)
class World:
    demand: str
    # The trace is cut here, and its last two days are scored unless the flags say otherwise.
    until: str
    # None for requests that are all alike.
    lengths: str | None
    objective: dict[str, str]
    flags: str
    is_disaggregated: bool = False


# The services that the defaults were chosen on.
TUNED_ON = {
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

# No default was chosen on these. Some play other days of the traces above.
UNTUNED = {
    "office-chat": World(
        demand="demand/azure_fn2019_38589360.csv",
        until="2019-07-27",
        lengths="requests/azure_llm2023_conv.csv",
        objective={"timeToFirstToken": "4s"},
        flags=f"{LARGE} --balancer random --scale-to 6 --scale-lengths 2,2 {USUAL_START}",
    ),
    "bursty-code": World(
        demand="demand/azure_fn2019_d2138e08.csv",
        until="2019-07-27",
        lengths="requests/azure_llm2023_code.csv",
        objective={"queueWait": "5s"},
        flags=f"{LARGE} --balancer least-loaded --scale-to 5 --startup-time 3m --node-launch-time 3m",
    ),
    "late-streams": World(
        demand="tokens/servegen_m_mid.csv",
        until="2025-01-19",
        lengths="requests/azure_llm2023_conv.csv",
        objective={"interTokenLatency": "40ms"},
        flags=f"{LARGE} --balancer least-loaded --scale-to 7 --scale-lengths 2,4 {USUAL_START}",
    ),
    "documents": World(
        demand="demand/nasa_http_1995_jul.csv",
        until="1995-07-14T04:00:00Z",
        lengths="requests/mooncake_conversation.csv",
        objective={"queueWait": "10s"},
        flags=f"{SMALL} --balancer random --scale-to 8 {USUAL_START}",
    ),
    "large-images": World(
        demand="demand/azure_fn2019_2aec780b.csv",
        until="2019-07-28",
        lengths=None,
        objective={"queueWait": "15s"},
        flags=f"{SERIAL} --balancer random --scale-to 20 --startup-time 4m --node-launch-time 3m",
    ),
    "small-batches": World(
        demand="demand/azure_fn2019_38589360.csv",
        until="2019-07-23",
        lengths="requests/azure_llm2023_conv.csv",
        objective={"timeToFirstToken": "3s"},
        flags=f"{LARGE} --concurrency 12 --balancer random --scale-to 5 {USUAL_START}",
    ),
    "quiet-week": World(
        demand="demand/azure_fn2019_9c61f960.csv",
        until="2019-07-28",
        lengths="requests/azure_llm2023_conv.csv",
        objective={"queueWait": "5s"},
        flags=f"{LARGE} --balancer random --scale-to 1.5 --scale-lengths 4,4 --from 2019-07-24 {USUAL_START}",
    ),
}

WORLDS = TUNED_ON | UNTUNED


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


def write_scaler(world: World, name: str, path: Path) -> None:
    """Foresail is told the objective and the GPUs of a replica, and nothing else about the engine."""
    spec: dict[str, object] = {"maxReplicas": 64, "objective": world.objective}
    spec["replica"] = {"gpus": 2 if LARGE in world.flags else 1}
    if world.is_disaggregated:
        spec["roles"] = [
            {"name": role.lower(), "type": role, "scaleTargetRef": {"kind": "Deployment", "name": role.lower()}}
            for role in ("Prefill", "Decode")
        ]
    else:
        spec["scaleTargetRef"] = {"kind": "Deployment", "name": name}
    head = {"apiVersion": "foresail.dev/v1alpha1", "kind": "PredictiveScaler", "metadata": {"name": name}}
    path.write_text(json.dumps({**head, "spec": spec}))


def write_inputs(world: World, name: str, data: Path, folder: Path) -> list[str]:
    """Returns the flags with which `simulate` plays the world."""
    demand, lengths, scaler = (folder / f"{name}-{file}" for file in ("demand.csv", "lengths.csv", "scaler.yaml"))
    write_demand(world, data, demand)
    write_lengths(world, data, lengths)
    write_scaler(world, name, scaler)
    files = ["--demand", str(demand), "--requests", str(lengths), "--scaler", str(scaler)]
    return [*files, "--to", world.until, *world.flags.split()]


def run_rules(binary: str, data: Path, world: World, peers: list[str]) -> dict[str, list[Run]]:
    """Foresail's one run, and every run that tuning made of each peer."""
    with tempfile.TemporaryDirectory() as folder:
        flags = write_inputs(world, "model", data, Path(folder))
        summary = simulate(binary, [*flags, f"--peers={','.join(peers)}" if peers else "--peers"])
    rules = [rule for rule in summary["rules"] if rule["setup"] != "default"]
    return {
        rule["rule"]: [Run(trial["replicaHours"], trial["lateShare"]) for trial in rule.get("trials", [rule])]
        for rule in rules
    }
