"""Times one batch: its prefill, and a decode step at the mean context."""

import functools
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from tpusim._llm.decoder import Decoder, Placement, Step
from tpusim._llm.layouts import Layout
from tpusim._llm.options import Sharding
from tpusim._llm.placements import best_plan
from tpusim._llm.steps import Steps
from tpusim._program import TimedCounters


def hbm_parts(counters: dict[str, Any]) -> dict[str, int]:
    """Of a step that continues from a cache, for one chip."""
    tensors = counters["memory"]["tensors"]
    return {
        "weights": sum(x["bytes"] for x in tensors if x["role"] == "weight"),
        "cache": sum(
            x["bytes"] for x in tensors if x["role"] == "input" and x["name"].startswith("cache")
        ),
    }


@dataclass
class Generation:
    decoder: Decoder
    placement: Placement
    launches: dict[str, Step]

    @functools.cached_property
    def prefill(self) -> TimedCounters:
        return self.launches["prefill"].time()

    @functools.cached_property
    def decode(self) -> TimedCounters:
        return self.launches["decode"].time()

    @property
    def hbm_bytes(self) -> int:
        return max(step.program.hbm_bytes for step in self.launches.values())

    @property
    def seconds(self) -> float:
        """That of one decode step, since users choose a sharding for its tokens per second."""
        return float(self.decode["time_us"]) / 1e6

    def least_seconds_with(self, sharding: Sharding) -> float:
        return self.decoder.dense_bytes / sharding.tensor / self.placement.pod.hbm_bytes_per_s

    def figures(self) -> dict[str, Any]:
        batch, prefill, decode = self.decoder.options.sequences, self.prefill, self.decode
        parts = hbm_parts(decode)
        return {
            "hbm_peak_bytes": self.hbm_bytes,
            "hbm_bytes": parts | {"activations": self.hbm_bytes - sum(parts.values())},
            "context": self.launches["decode"].position,
            "ttft_ms": prefill["time_us"] / 1e3,
            "tokens_per_s": batch / decode["time_us"] * 1e6,
            "joules_per_token": decode["estimates"]["energy_uj"] / 1e6 / batch,
            "prefill": prefill,
            "decode": decode,
        }


def time_generation(decoder: Decoder) -> Generation:
    options = decoder.options
    capacity = options.prompt + options.generate
    decoder.check_length(capacity)

    def make(placement: Placement) -> Generation:
        steps = Steps(decoder.model, decoder.layout_of(placement), capacity, options.kv)
        texts = {"prefill": steps.prefill(options.sequences, options.prompt)}
        texts["decode"] = steps.extend(options.sequences, 1)
        launches = decoder.compile(texts, placement.pod)
        context = options.prompt + (options.generate - 1) // 2
        launches["decode"] = launches["decode"]._replace(position=context)
        return Generation(decoder, placement, launches)

    @functools.cache
    def state_of_one_sequence() -> list[Tensor]:
        steps = Steps(decoder.model, Layout(decoder.model, Sharding(), 1), capacity, options.kv)
        steps.prefill(1, 2)
        return steps.state

    def cache_bytes(sharding: Sharding) -> float:
        parts = (x.nbytes / min(sharding.tensor, x.shape[1]) for x in state_of_one_sequence())
        return sum(parts) * options.sequences / sharding.groups(options.sequences)

    return best_plan(decoder, make, cache_bytes)
