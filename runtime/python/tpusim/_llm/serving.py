"""Times the few padded shapes that a server runs, and replays requests with those times."""

import bisect
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tpusim._llm.decoder import Decoder, Placement, time_at
from tpusim._llm.generation import hbm_parts
from tpusim._llm.replay import PAGE_TOKENS, Server, pages_for, statistics_of
from tpusim._llm.requests import Request
from tpusim._llm.steps import Step, Steps
from tpusim._program import Program, TimedCounters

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

    program: Program
    last_position: int

    @functools.cached_property
    def counters(self) -> list[TimedCounters]:
        steps = _TIMED_POSITIONS - 1
        return [time_at(self.program, self.last_position * i // steps) for i in range(steps + 1)]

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
        sharding = self.placement.sharding
        return self.hbm_with(max(map(pages_for, self.requests)) * sharding.data * sharding.fsdp)

    def hbm_with(self, pages: float) -> int:
        return self._bytes_beside_pages + math.ceil(pages * self._page_bytes)

    @property
    def launches(self) -> dict[str, tuple[Program, int | None]]:
        chunk, batch = self.chunks[max(self.chunks)], self.batches[max(self.batches)]
        return {"prefill": (chunk.program, 0), "decode": (batch.program, batch.last_position)}

    @functools.cached_property
    def server(self) -> Server:
        free = self.placement.pod.hbm_bytes - self._bytes_beside_pages
        pages = free / self._page_bytes if self._page_bytes else math.inf
        return Server(
            max(self.batches), pages, max(self.chunks), _padded(self.chunks), _padded(self.batches)
        )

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

    def by_load(self) -> list[dict[str, Any]]:
        """The same requests, arriving at other multiples of their rate."""
        return [
            {"load": load}
            | statistics_of(
                [r._replace(arrival_s=r.arrival_s / load) for r in self.requests], self.server
            )
            for load in _LOADS
        ]


def time_serving(decoder: Decoder, requests: Sequence[Request]) -> Serving:
    slots, longest = decoder.options.sequences, max(r.prompt + r.generate for r in requests)
    decoder.check_length(longest)
    longest_prompt = max(request.prompt for request in requests)
    chunks = _CHUNKS if longest_prompt > _CHUNKS[0] else _CHUNKS[:1]
    capacity = math.ceil(longest / chunks[-1]) * chunks[-1]
    steps = Steps(decoder.model, capacity, decoder.options.kv, has_rings=False)
    steps.prefill(1, 2)
    prefills = {tokens: steps.extend(1, tokens) for tokens in chunks}
    decodes = {size: steps.extend(size, 1) for size in sorted({slots, -(-slots // 4), 1})}
    state = decodes[slots].state
    growing = sum(x.nbytes for x in state if x.shape[2:3] == (capacity,)) / sum(
        x.nbytes for x in state
    )

    def make(placement: Placement) -> Serving:
        def shapes(exported: dict[int, Step]) -> dict[int, _Shape]:
            return {
                size: _Shape(decoder.compile(step, placement), capacity - step.tokens.shape[1])
                for size, step in exported.items()
            }

        share = growing * PAGE_TOKENS / (slots * capacity)
        return Serving(placement, requests, shapes(prefills), shapes(decodes), share, 1 - growing)

    return decoder.best_plan(make)


def figures_of(serving: Serving, *, with_loads: bool) -> dict[str, Any]:
    server, fullest = serving.server, serving.fullest
    tokens = None if math.isinf(server.pages) else int(server.pages) * PAGE_TOKENS
    figures = serving.statistics | {"cache_tokens": tokens}
    figures["steps_ms"] = {
        phase: {
            str(size): [c["time_us"] / 1e3 for c in shape.counters]
            for size, shape in shapes.items()
        }
        for phase, shapes in (("prefill", serving.chunks), ("decode", serving.batches))
    }
    if with_loads:
        figures["by_load"] = serving.by_load()
    used = min(server.pages, server.slots * max(map(pages_for, serving.requests)))
    return {
        "hbm_peak_bytes": serving.hbm_with(used),
        "serving": figures,
        "prefill": serving.chunks[server.chunk].counters[0],
        "decode": fullest,
    }
