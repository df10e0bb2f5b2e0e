"""Times the few padded shapes that a server runs, and replays requests with those times."""

import bisect
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tpusim._llm.decoder import Decoder, Placement, Step
from tpusim._llm.generation import hbm_parts
from tpusim._llm.options import Sharding
from tpusim._llm.placements import best_plan
from tpusim._llm.replay import PAGE_TOKENS, Server, pages_for, statistics_of
from tpusim._llm.requests import Request
from tpusim._llm.steps import Steps
from tpusim._program import TimedCounters

# The largest step has a full cache for every sequence, where pages need less.
_ROOMY = {"hbm.gib": 2**16}
_CHUNKS = (128, 512)
_TIMED_POSITIONS = 5
_LOADS = (0.25, 0.5, 1, 2, 4)
ASSUMPTIONS = [
    "a decode step takes as long as if all its sequences had their mean context",
    "the host's scheduling and the look-up of pages take no time",
    "a request's pages are reserved when it is admitted, for sliding windows too",
]


@dataclass
class _Shape:
    """One compiled step, whose time is interpolated between a few positions."""

    step: Step
    last_position: int

    def at(self, position: int) -> Step:
        return self.step._replace(position=position, settings=_ROOMY)

    @functools.cached_property
    def counters(self) -> list[TimedCounters]:
        steps = _TIMED_POSITIONS - 1
        return [self.at(self.last_position * i // steps).time() for i in range(steps + 1)]

    @functools.cached_property
    def _seconds(self) -> list[float]:
        return [counters["time_us"] / 1e6 for counters in self.counters]

    def seconds_at(self, position: float) -> float:
        place = position / max(self.last_position, 1) * (_TIMED_POSITIONS - 1)
        below = min(int(place), _TIMED_POSITIONS - 2)
        return self._seconds[below] + (place - below) * (
            self._seconds[below + 1] - self._seconds[below]
        )


def _padded(shapes: dict[int, _Shape]) -> Any:
    sizes = sorted(shapes)
    return lambda size, position: shapes[sizes[bisect.bisect_left(sizes, size)]].seconds_at(
        position
    )


@dataclass
class Serving:
    decoder: Decoder
    placement: Placement
    requests: Sequence[Request]
    chunks: dict[int, _Shape]
    """By their tokens."""
    batches: dict[int, _Shape]
    """Decode steps, by their sequences."""
    pages_share: float
    """The part of the largest step's cache that is one page. It is 0 without attention."""
    state_share: float
    """The part of it that does not grow with the context, as a recurrent state does not."""

    @property
    def fullest(self) -> TimedCounters:
        return self.batches[max(self.batches)].counters[-1]

    @functools.cached_property
    def _bytes_beside_pages(self) -> int:
        steps = [shape.counters[0] for shape in (*self.chunks.values(), *self.batches.values())]
        without_cache = max(c["hbm"]["peak_bytes"] - hbm_parts(c)["cache"] for c in steps)
        return int(without_cache + self.state_share * hbm_parts(self.fullest)["cache"])

    @property
    def _page_bytes(self) -> float:
        return self.pages_share * hbm_parts(self.fullest)["cache"]

    @property
    def hbm_bytes(self) -> int:
        """A request's pages are all in one group of chips, so the longest must fit there."""
        groups = self.placement.sharding.groups(max(self.batches))
        return self.hbm_with(max(map(pages_for, self.requests)) * groups)

    def hbm_with(self, pages: float) -> int:
        return self._bytes_beside_pages + math.ceil(pages * self._page_bytes)

    @property
    def launches(self) -> dict[str, Step]:
        chunk, batch = self.chunks[max(self.chunks)], self.batches[max(self.batches)]
        return {"prefill": chunk.at(0), "decode": batch.at(batch.last_position)}

    @functools.cached_property
    def server(self) -> Server:
        free = self.placement.pod.hbm_bytes - self._bytes_beside_pages
        pages = free / self._page_bytes if self._page_bytes else math.inf
        slots, prefill, decode = max(self.batches), _padded(self.chunks), _padded(self.batches)
        groups = self.placement.sharding.groups(slots)
        return Server(slots, pages, max(self.chunks), prefill, decode, groups)

    @functools.cached_property
    def statistics(self) -> dict[str, Any]:
        return statistics_of(self.requests, self.server)

    @property
    def seconds(self) -> float:
        """The latency of a typical request."""
        tokens = sum(request.generate for request in self.requests) / len(self.requests)
        return (
            float(self.statistics["ttft_ms"]["p50"] + tokens * self.statistics["tpot_ms"]["p50"])
            / 1e3
        )

    def least_seconds_with(self, sharding: Sharding) -> float:
        tokens = sum(request.generate for request in self.requests) / len(self.requests)
        step_bytes = self.decoder.dense_bytes / sharding.tensor
        return tokens * step_bytes / self.placement.pod.hbm_bytes_per_s

    def by_load(self) -> list[dict[str, Any]]:
        """The same requests, arriving at other multiples of their rate."""
        return [
            {"load": load}
            | statistics_of(
                [r._replace(arrival_s=r.arrival_s / load) for r in self.requests], self.server
            )
            for load in _LOADS
        ]

    def figures(self) -> dict[str, Any]:
        server, fullest = self.server, self.fullest
        tokens = None if math.isinf(server.pages) else int(server.pages) * PAGE_TOKENS
        figures = self.statistics | {"cache_tokens": tokens}
        figures["steps_ms"] = {
            phase: {
                str(size): [c["time_us"] / 1e3 for c in shape.counters]
                for size, shape in shapes.items()
            }
            for phase, shapes in (("prefill", self.chunks), ("decode", self.batches))
        }
        if self.decoder.options.html:
            figures["by_load"] = self.by_load()
        used = min(server.pages, server.slots * max(map(pages_for, self.requests)))
        return {
            "hbm_peak_bytes": self.hbm_with(used),
            "serving": figures,
            "prefill": self.chunks[server.chunk].counters[0],
            "decode": fullest,
        }


def time_serving(decoder: Decoder, requests: Sequence[Request]) -> Serving:
    slots, longest = decoder.options.sequences, max(r.prompt + r.generate for r in requests)
    decoder.check_length(longest)
    longest_prompt = max(request.prompt for request in requests)
    chunks = _CHUNKS if longest_prompt > _CHUNKS[0] else _CHUNKS[:1]
    capacity = math.ceil(longest / chunks[-1]) * chunks[-1]

    def make(placement: Placement) -> Serving:
        layout, groups = decoder.layout_of(placement), placement.sharding.groups(slots)
        steps = Steps(decoder.model, layout, capacity, decoder.options.kv, has_rings=False)
        steps.prefill(1, 2)
        batches = sorted({groups * -(-size // groups) for size in (slots, -(-slots // 4), 1)})
        # Each is a number of sequences, and of tokens for each.
        shapes = [(1, tokens) for tokens in chunks] + [(size, 1) for size in batches]
        compiled = decoder.compile({x: steps.extend(*x) for x in shapes}, placement.pod)
        timed = {shape: _Shape(step, capacity - shape[1]) for shape, step in compiled.items()}
        growing = sum(x.nbytes for x in steps.state if x.shape[2:3] == (capacity,)) / sum(
            x.nbytes for x in steps.state
        )
        return Serving(
            decoder, placement, requests,
            {tokens: timed[1, tokens] for tokens in chunks},
            {size: timed[size, 1] for size in batches},
            growing * PAGE_TOKENS / (slots * capacity), 1 - growing,
        )  # fmt: skip

    return best_plan(decoder, make)
