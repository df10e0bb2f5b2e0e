"""A model without weights, whose steps can be compiled for any pod and sharding, and timed."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from torch import nn

from tpusim._compile import compile
from tpusim._errors import BadInput, OutOfMemory
from tpusim._llm.configs import build_model, load_config, name_of
from tpusim._llm.layouts import Layout
from tpusim._llm.options import Options, Pod, Sharding
from tpusim._llm.steps import Step
from tpusim._llm.summary import spell_bytes
from tpusim._llm.weights import matrices_of, quantize_weights
from tpusim._program import Program, TimedCounters

_MOST_CHIPS = 1024
# Steps are timed whatever memory they take, so that we can say how much that is.
ROOMY = {"hbm.gib": 2**16}


class Placement(NamedTuple):
    pod: Pod
    sharding: Sharding


class Plan(Protocol):
    @property
    def hbm_bytes(self) -> int:
        """The least that each chip must have."""

    @property
    def seconds(self) -> float:
        """The time by which shardings are ranked."""


SomePlan = TypeVar("SomePlan", bound=Plan)


def inputs_at(position: int | None) -> dict[str, Any]:
    """What a timing-only run needs. A prefill has no position."""
    return {} if position is None else {"position": np.int32(position)}


def time_at(program: Program, position: int | None = None) -> TimedCounters:
    return program.time(set=ROOMY, **inputs_at(position))


class Decoder:
    def __init__(self, source: Any, options: Options) -> None:
        self.name, self.options = name_of(source), options
        config = load_config(source, options.trust_remote_code)
        self.model = build_model(config, self.name, options.trust_remote_code)
        self.parameters = sum(weight.numel() for weight in self.model.parameters())
        self._matrices = list(matrices_of(self.model))
        quantize_weights(self._matrices, options.weights)

    def check_length(self, tokens: int) -> None:
        """Rotary positions work at any length, but a table of learned ones ends."""
        config = self.model.config
        limit = getattr(config, "max_position_embeddings", None)
        if (
            limit
            and tokens > limit
            and not getattr(config, "rope_parameters", None)
            and any(
                isinstance(module, nn.Embedding) and module is not self.model.get_input_embeddings()
                for module in self.model.modules()
            )
        ):
            raise BadInput(
                f"{self.name} has only {limit} positions, but a sequence has {tokens} tokens; "
                "shorten the prompt or generate fewer"
            )

    def compile(self, step: Step, placement: Placement) -> Program:
        layout, options = Layout(self.model, placement.sharding), self.options
        layout.mark_weights(self._matrices)
        layout.mark_inputs(step)
        return compile(
            step.exported,
            target=options.target,
            set=options.set,
            topology=placement.pod.topology,
            schedule=options.schedule,
            flags=["--tuned-kernels"],
        )

    def assumptions(self, placement: Placement) -> list[str]:
        options, said = self.options, ["each token is sampled greedily, on the chip"]
        if options.weights != "bf16":
            said.append("the embedding, the head and all activations stay in bf16")
        if placement.sharding.expert > 1:
            said.append("the axis expert divides the width of every expert, and no tokens travel")
        return said

    def best_plan(self, make: Callable[[Placement], SomePlan]) -> SomePlan:
        """The fastest that fits the pod. If none does, the error names a pod that is enough."""
        pod, given = self.options.pod(), self.options.given_sharding
        plans = [
            make(Placement(pod, s)) for s in ([given] if given else self._plain_shardings(pod))
        ]
        if fitting := [plan for plan in plans if plan.hbm_bytes <= pod.hbm_bytes]:
            return min(fitting, key=lambda plan: plan.seconds)
        needed = min((plan.hbm_bytes for plan in plans), default=self._weight_bytes() // pod.chips)
        raise OutOfMemory(
            f"{self.name} does not fit {pod}: it needs {'' if plans else 'over '}"
            f"{spell_bytes(needed)} of HBM on each chip, which has {spell_bytes(pod.hbm_bytes)}. "
            + self._remedy(make, needed * pod.chips, pod.chips if given else pod.chips + 1)
        )

    def _remedy(self, make: Callable[[Placement], Plan], all_bytes: int, least_chips: int) -> str:
        for chips in (2**power for power in range(_MOST_CHIPS.bit_length())):
            pod = self.options.pod(chips)
            if chips < least_chips or (least_chips <= 2 and chips * pod.hbm_bytes < all_bytes):
                continue
            for sharding in self._plain_shardings(pod):
                if make(Placement(pod, sharding)).hbm_bytes <= pod.hbm_bytes:
                    return (
                        f"The smallest topology that holds it is {pod.topology.partition(':')[0]}, "
                        f"with the sharding {sharding}. Narrower --weights or --kv, or a smaller "
                        "--batch, need less."
                    )
        return f"No pod of up to {_MOST_CHIPS} chips holds it; use fewer or shorter sequences."

    def _weight_bytes(self) -> int:
        return sum(weight.nbytes for weight in self.model.parameters())

    def _plain_shardings(self, pod: Pod) -> Iterator[Sharding]:
        """Each mix of data and tensor parallelism that divides the batch and fits the weights."""
        most = math.gcd(pod.chips, self.options.sequences)
        for data in range(most, 0, -1):
            if most % data == 0 and self._weight_bytes() * data <= pod.chips * pod.hbm_bytes:
                yield Sharding(data=data, tensor=pod.chips // data)
