"""Times one batch: its prefill, and a decode step at the mean context."""

import functools
from dataclasses import dataclass
from typing import Any

from tpusim._llm.decoder import Decoder, Placement, time_at
from tpusim._llm.steps import Steps
from tpusim._program import Program, TimedCounters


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
    placement: Placement
    programs: dict[str, Program]
    context: int
    steps: int
    """The prefill gives the first token, and each decode step one more."""

    @functools.cached_property
    def prefill(self) -> TimedCounters:
        return time_at(self.programs["prefill"])

    @functools.cached_property
    def decode(self) -> TimedCounters:
        return time_at(self.programs["decode"], self.context)

    @property
    def launches(self) -> dict[str, tuple[Program, int | None]]:
        """The programs that a page or a trace shows, with their positions."""
        return {
            "prefill": (self.programs["prefill"], None),
            "decode": (self.programs["decode"], self.context),
        }

    @property
    def hbm_bytes(self) -> int:
        return int(max(phase["hbm"]["peak_bytes"] for phase in (self.prefill, self.decode)))

    @property
    def seconds(self) -> float:
        return float(self.prefill["time_us"] + self.steps * self.decode["time_us"]) / 1e6


def time_generation(decoder: Decoder) -> Generation:
    options = decoder.options
    decoder.check_length(options.prompt + options.generate)
    steps = Steps(decoder.model, options.prompt + options.generate, options.kv)
    exported = {
        "prefill": steps.prefill(options.sequences, options.prompt),
        "decode": steps.extend(options.sequences, 1),
    }

    def make(placement: Placement) -> Generation:
        programs = {name: decoder.compile(step, placement) for name, step in exported.items()}
        context = options.prompt + (options.generate - 1) // 2
        return Generation(placement, programs, context, options.generate - 1)

    return decoder.best_plan(make)


def figures_of(generation: Generation, batch: int) -> dict[str, Any]:
    prefill, decode = generation.prefill, generation.decode
    parts = hbm_parts(decode)
    return {
        "hbm_peak_bytes": generation.hbm_bytes,
        "hbm_bytes": parts | {"activations": generation.hbm_bytes - sum(parts.values())},
        "context": generation.context,
        "ttft_ms": prefill["time_us"] / 1e3,
        "tokens_per_s": batch / decode["time_us"] * 1e6,
        "joules_per_token": decode["estimates"]["energy_uj"] / 1e6 / batch,
        "prefill": prefill,
        "decode": decode,
    }
