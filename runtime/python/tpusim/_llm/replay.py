"""Replays requests through a server with continuous batching, chunked prefill and a paged cache.

The server takes turns: one chunk of each of the oldest prompts, and then one decode step for all
sequences that are generating. It admits requests in the order of their arrival, when the batch has
a free slot and there are pages for all of a request's tokens, so it never has to evict one.
"""

import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tpusim._llm.requests import Request

PAGE_TOKENS = 16


class Server(NamedTuple):
    slots: int
    pages: float
    chunk: int
    prefill_seconds: Callable[[int, int], float]
    """Takes the tokens of a chunk, and the number before it."""
    decode_seconds: Callable[[int, float], float]
    """Takes the number of sequences, and their mean context."""
    groups: int = 1
    """Each group of chips takes a chunk of another prompt in the same step."""


def pages_for(request: Request) -> int:
    return -(-(request.prompt + request.generate) // PAGE_TOKENS)


def replay(requests: Sequence[Request], server: Server) -> tuple[list[float], list[float]]:
    """When each request gets its first token, and its last. Each must fit the pages by itself."""
    first, last = [0.0] * len(requests), [0.0] * len(requests)
    admitted = 0
    prefilling: dict[int, int] = {}  # How many tokens of each prompt are done.
    generating: list[tuple[int, int]] = []  # A heap, by the step in which each ends.
    now, steps, contexts, pages = 0.0, 0, 0, 0
    while admitted < len(requests) or prefilling or generating:
        if not prefilling and not generating:
            now = max(now, requests[admitted].arrival_s)
        while (
            admitted < len(requests)
            and requests[admitted].arrival_s <= now
            and len(prefilling) + len(generating) < server.slots
            and pages + pages_for(requests[admitted]) <= server.pages
        ):
            pages += pages_for(requests[admitted])
            prefilling[admitted] = 0
            admitted += 1

        chunks = [
            (number, min(server.chunk, requests[number].prompt - done), done)
            for number, done in itertools.islice(prefilling.items(), server.groups)
        ]
        now += max((server.prefill_seconds(*chunk[1:]) for chunk in chunks), default=0)
        for number, tokens, done in chunks:
            prefilling[number] = done + tokens
            if done + tokens == (request := requests[number]).prompt:
                del prefilling[number]
                first[number] = now
                contexts += request.prompt
                heapq.heappush(generating, (steps + request.generate - 1, number))
        # A request for a single token ends before the step.
        for has_stepped in (False, True):
            if has_stepped and generating:
                now += server.decode_seconds(len(generating), contexts / len(generating))
                steps, contexts = steps + 1, contexts + len(generating)
            while generating and generating[0][0] == steps:
                number = heapq.heappop(generating)[1]
                last[number] = now
                contexts -= requests[number].prompt + requests[number].generate - 1
                pages -= pages_for(requests[number])
    return first, last


def _percentiles(seconds: Sequence[float]) -> dict[str, float]:
    return {f"p{p}": 1e3 * float(np.percentile(seconds or [0], p)) for p in (50, 90, 99)}


def statistics_of(requests: Sequence[Request], server: Server) -> dict[str, Any]:
    times = list(zip(requests, *replay(requests, server), strict=True))
    duration = max(last for _, _, last in times)
    last_arrival = requests[-1].arrival_s
    return {
        "requests": len(requests),
        "duration_s": duration,
        "requests_per_s": len(requests) / duration,
        "offered_per_s": len(requests) / last_arrival if last_arrival else None,
        "tokens_per_s": sum(request.generate for request in requests) / duration,
        "ttft_ms": _percentiles([first - request.arrival_s for request, first, _ in times]),
        "tpot_ms": _percentiles(
            [(last - first) / (r.generate - 1) for r, first, last in times if r.generate > 1]
        ),
    }
