"""A vLLM worker that sleeps in place of the GPU, so that no model runs.

The API server, scheduler, cache manager and metrics stay vLLM's own. This uses the internals of vLLM 0.35.
"""

import os
import time
from typing import Any

import torch
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

STEP_SECONDS = float(os.environ["STEP_SECONDS"])
SECONDS_PER_SEQUENCE = float(os.environ["SECONDS_PER_SEQUENCE"])
SECONDS_PER_PROMPT_TOKEN = float(os.environ["SECONDS_PER_PROMPT_TOKEN"])

# A step makes up for this much delay before it, so that a busy CPU does not lower the capacity.
CATCH_UP_SECONDS = 0.05
# A token takes 256 bytes in the one layer below, so this holds 65,536 tokens.
CACHE_BYTES = 16 << 20
SAMPLED_TOKEN = 1000


class SleepingWorker(WorkerBase):  # type: ignore[misc]
    def init_device(self) -> None:
        self.prompt_lengths: dict[str, int] = {}
        self.step_end = 0.0

    def execute_model(self, step: SchedulerOutput) -> ModelRunnerOutput:
        for request_id in step.finished_req_ids:
            self.prompt_lengths.pop(request_id, None)
        continued = step.scheduled_cached_reqs
        computed = dict(zip(continued.req_ids, continued.num_computed_tokens))
        for request in step.scheduled_new_reqs:
            self.prompt_lengths[request.req_id] = len(request.prefill_token_ids)
            computed[request.req_id] = request.num_computed_tokens

        sampled = []
        for request_id, tokens in step.num_scheduled_tokens.items():
            prompt_is_read = computed[request_id] + tokens >= self.prompt_lengths[request_id]
            sampled.append([SAMPLED_TOKEN] if prompt_is_read else [])
        if sampled:
            self.sleep_through(sequences=len(sampled), tokens=step.total_num_scheduled_tokens)
        return ModelRunnerOutput(req_ids=list(step.num_scheduled_tokens), sampled_token_ids=sampled)

    def sleep_through(self, sequences: int, tokens: int) -> None:
        seconds = STEP_SECONDS + SECONDS_PER_SEQUENCE * sequences + SECONDS_PER_PROMPT_TOKEN * (tokens - sequences)
        self.step_end = max(self.step_end, time.monotonic() - CATCH_UP_SECONDS) + seconds
        time.sleep(max(0.0, self.step_end - time.monotonic()))

    def get_kv_cache_layer_configs(self) -> dict[str, Any]:
        spec = AttentionSpec(
            block_size=self.cache_config.block_size, num_kv_heads=1, head_size=64, dtype=torch.bfloat16
        )
        return {"layer0": FullAttentionManager.layer_config(spec)}

    def determine_available_memory(self) -> int:
        return CACHE_BYTES

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0.0, 0.0)

    def load_model(self, **_options: object) -> None:
        pass

    def initialize_from_config(self, _config: object) -> None:
        pass

    def reset_encoder_cache(self) -> None:
        pass
