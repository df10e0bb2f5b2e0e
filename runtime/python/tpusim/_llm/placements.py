"""Chooses a sharding, and for a model that does not fit, finds the pod that it needs."""

import math
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from tpusim._errors import OutOfMemory
from tpusim._llm.decoder import Decoder, Placement
from tpusim._llm.options import Pod, Sharding
from tpusim._text import spell_bytes

POD_SIZES = [2**power for power in range(11)]
# A sharding that cannot gain this share of the time is not worth compiling.
_LEAST_GAIN = 0.05


class Plan(Protocol):
    @property
    def hbm_bytes(self) -> int:
        """The least that each chip must have."""

    @property
    def seconds(self) -> float:
        """The time by which shardings are ranked."""

    def least_seconds_with(self, sharding: Sharding) -> float:
        """A bound on the time of another sharding, which needs no compiling."""


_CacheBytes = Callable[[Sharding], float]
"""The least that a cache takes on each chip."""
SomePlan = TypeVar("SomePlan", bound=Plan)


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, number + 1) if number % n == 0]


def least_bytes(decoder: Decoder, sharding: Sharding) -> float:
    """What the weights, and in training their moments, take on each chip."""
    options = decoder.options
    dense = (decoder.weight_bytes - decoder.expert_bytes) / (
        sharding.expert if options.train else 1
    )
    stored = (dense + decoder.expert_bytes / sharding.expert) / (sharding.fsdp * sharding.tensor)
    return stored * ({"f32": 6, "bf16": 3}[options.state] if options.train else 1)


def plain_shardings(decoder: Decoder, pod: Pod, batch: int) -> Iterator[Sharding]:
    """Each mix of tensor parallelism with one axis that divides the batch, if the weights fit it.
    The likeliest comes first."""
    trains = decoder.options.train
    for groups in sorted(_divisors(math.gcd(pod.chips, batch)), reverse=trains):
        axes = ["fsdp", "data"] if trains else ["data"]
        axes += ["expert"] * (decoder.experts > 0 and decoder.experts % groups == 0)
        for axis in axes if groups > 1 else axes[:1]:
            sharding = Sharding(tensor=pod.chips // groups, **{axis: groups})
            if least_bytes(decoder, sharding) <= pod.hbm_bytes:
                yield sharding


def best_plan(
    decoder: Decoder, make: Callable[[Placement], SomePlan], cache_bytes: _CacheBytes = lambda _: 0
) -> SomePlan:
    """The fastest that fits the pod. If none does, the error names a pod that is enough."""
    options = decoder.options
    pod, given = options.pod(), options.given_sharding
    best: SomePlan | None = None
    needs = []
    for sharding in [given] if given else plain_shardings(decoder, pod, options.sequences):
        if best and best.least_seconds_with(sharding) >= best.seconds * (1 - _LEAST_GAIN):
            continue
        plan = make(Placement(pod, sharding))
        needs.append(plan.hbm_bytes)
        if plan.hbm_bytes <= pod.hbm_bytes and (not best or plan.seconds < best.seconds):
            best = plan
    if best:
        return best
    needed = min(needs, default=least_bytes(decoder, Sharding(tensor=pod.chips)))
    cause = (
        f"{decoder.name} does not fit {pod}: it needs {'' if needs else 'over '}"
        f"{spell_bytes(needed)} of HBM on each chip, which has {spell_bytes(pod.hbm_bytes)}."
    )
    if options.brief_errors:
        raise OutOfMemory(cause)
    remedy = _remedy(decoder, make, cache_bytes, pod.chips if given else pod.chips + 1)
    raise OutOfMemory(f"{cause} {remedy}")


def _remedy(
    decoder: Decoder, make: Callable[[Placement], Plan], cache_bytes: _CacheBytes, least_chips: int
) -> str:
    options = decoder.options
    savings = "Narrower --weights or --kv, or a smaller --batch, need less."
    if options.train:
        stronger = {"none": "--remat full, ", "full": "--remat offload, "}.get(options.remat, "")
        savings = f"Less is needed with {stronger}a smaller --batch or a shorter --seq."
    for chips in POD_SIZES:
        pod = options.pod(chips)
        needs = {
            x: least_bytes(decoder, x) + cache_bytes(x)
            for x in plain_shardings(decoder, pod, options.sequences)
        }
        sharding = min(needs, key=needs.__getitem__, default=None)
        if chips < least_chips or not sharding or needs[sharding] > pod.hbm_bytes:
            continue
        if make(Placement(pod, sharding)).hbm_bytes <= pod.hbm_bytes:
            return (
                f"The smallest topology that holds it is {pod.shape}, with the sharding "
                f"{sharding}. {savings}"
            )
    return f"No pod of up to {POD_SIZES[-1]} chips holds it. {savings}"
