"""Times one optimizer step."""

import functools
from dataclasses import dataclass
from typing import Any

import torch

from tpusim._llm.decoder import Decoder, Placement, Step
from tpusim._llm.optimizer_step import MOMENTS, record_optimizer_step
from tpusim._llm.options import Sharding
from tpusim._llm.placements import best_plan
from tpusim._program import TimedCounters

ASSUMPTIONS = [
    "the model computes in bf16, without dropout or an auxiliary loss",
    "AdamW clips the gradients by their norm, and the host supplies batches in time",
]
_STATE_TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


@dataclass
class Training:
    decoder: Decoder
    placement: Placement
    launches: dict[str, Step]
    model_flops: float

    @functools.cached_property
    def counters(self) -> TimedCounters:
        return self.launches["train"].time()

    @property
    def hbm_bytes(self) -> int:
        return self.launches["train"].program.hbm_bytes

    @property
    def seconds(self) -> float:
        return float(self.counters["time_us"]) / 1e6

    def least_seconds_with(self, _sharding: Sharding) -> float:
        """Another sharding can save only the time in which this one waits for other chips."""
        return float(
            self.seconds * (1 - self.counters["breakdown"]["ici"] / self.counters["cycles"])
        )

    def figures(self) -> dict[str, Any]:
        options, pod, counters = self.decoder.options, self.placement.pod, self.counters
        tokens = options.sequences * options.seq
        suffixes = tuple(f".{moment}" for moment in MOMENTS)
        parts = {"weights": 0, "optimizer": 0}
        for tensor in counters["memory"]["tensors"]:
            if tensor["role"] in ("weight", "input") and "." in tensor["name"]:
                is_moment = tensor["name"].endswith(suffixes)
                parts["optimizer" if is_moment else "weights"] += tensor["bytes"]
        return {
            "hbm_peak_bytes": self.hbm_bytes,
            "hbm_bytes": parts | {"activations": self.hbm_bytes - sum(parts.values())},
            "host_bytes": counters.get("host", {}).get("peak_bytes", 0),
            "step_ms": self.seconds * 1e3,
            "tokens_per_s": tokens / self.seconds,
            "mfu": self.model_flops / self.seconds / (pod.chips * pod.peak_flops),
            "joules_per_token": counters["estimates"]["energy_uj"] / 1e6 / tokens,
            "train": counters,
        }


def time_training(decoder: Decoder) -> Training:
    options = decoder.options
    decoder.check_length(options.seq)

    def make(placement: Placement) -> Training:
        step = record_optimizer_step(
            decoder.model, decoder.layout_of(placement), options.sequences, options.seq,
            options.remat, _STATE_TYPES[options.state],
        )  # fmt: skip
        launches = decoder.compile({"train": step.text}, placement.pod)
        return Training(decoder, placement, launches, step.model_flops)

    return best_plan(decoder, make)
