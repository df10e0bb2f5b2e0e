"""A model without weights, whose steps can be compiled for any pod and sharding, and timed."""

import concurrent.futures
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch import nn

from tpusim._buffers import Settings
from tpusim._compile import compile_cached
from tpusim._errors import BadInput
from tpusim._llm import attention, caches, experts
from tpusim._llm.configs import build_model, load_config, name_of
from tpusim._llm.layouts import Layout
from tpusim._llm.options import Options, Pod, Sharding
from tpusim._llm.weights import matrices_of, quantize_weights, tensors_of
from tpusim._program import Program, TimedCounters

_Key = TypeVar("_Key")


class Placement(NamedTuple):
    pod: Pod
    sharding: Sharding


class Step(NamedTuple):
    """A compiled step, with what a timing-only run of it needs."""

    program: Program
    is_sampled: bool
    position: int | None = None
    """How many tokens the cache holds, if the step continues from one."""
    settings: Settings | None = None
    """Changes to the target that it was compiled for."""

    def time(self, **options: Any) -> TimedCounters:
        inputs: dict[str, Any] = {}
        if self.position is not None:
            inputs["position"] = np.int32(self.position)
        options = options or {"set": self.settings}
        return self.program.time(sample=self.is_sampled, **options, **inputs)


def prepare(model: Any, weights: str) -> None:
    """Gives a model the kernels and the weights that a TPU stack would."""
    attention.plug_into(model)
    experts.plug_into(model)
    quantize_weights(list(matrices_of(model)), weights)


class Decoder:
    def __init__(self, source: Any, options: Options) -> None:
        self.name, self.options = name_of(source), options
        config, self._assumed = load_config(source, options.trust_remote_code)
        self.config_text = config.to_json_string()
        self.model = build_model(config, self.name, options.trust_remote_code)
        self.parameters = sum(weight.numel() for weight in self.model.parameters())
        matrices = list(matrices_of(self.model))
        prepare(self.model, options.weights)
        of_experts = [matrix for matrix in matrices if matrix.is_of_experts]
        self.experts = of_experts[0].shape[0] if experts.can_route(self.model) else 0
        """In each layer that has them, if we route their tokens."""
        self.weight_bytes = sum(weight.nbytes for weight in self.model.parameters())
        self.expert_bytes = sum(x.nbytes for matrix in of_experts for x in tensors_of(matrix))
        self.dense_bytes = sum(
            x.nbytes for matrix in matrices if not matrix.is_of_experts for x in tensors_of(matrix)
        )
        """Of the matrices that every token needs."""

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
                "shorten --prompt and --generate, --seq, or the longest request"
            )

    def layout_of(self, placement: Placement) -> Layout:
        sharding, options = placement.sharding, self.options
        if sharding.expert > 1 and (not self.experts or self.experts % sharding.expert):
            raise BadInput(
                f"the sharding {sharding} needs a multiple of {sharding.expert} experts a layer, "
                f"but {self.name} has {self.experts} to route tokens to; use the axis tensor"
            )
        return Layout(self.model, sharding, options.sequences, trains=options.train)

    def compile(self, texts: Mapping[_Key, str], pod: Pod) -> dict[_Key, Step]:
        options = self.options
        flags = [f"--schedule={options.schedule}", f"--topology={pod.topology}", "--tuned-kernels"]
        samples = not options.no_sample and (pod.chips > 1 or options.train)
        pool = concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            programs = pool.map(lambda text: compile_cached(text, pod.file, flags), texts.values())
            return {key: Step(x, samples) for key, x in zip(texts, programs, strict=True)}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def assumptions(self, placement: Placement) -> list[str]:
        options, sharding, said = self.options, placement.sharding, list(self._assumed)
        if not options.train:
            said.append("each token is sampled greedily, on the chip")
        if options.weights != "bf16":
            said.append("the embedding, the head and all activations stay in bf16")
        if options.kv != "bf16" and not caches.is_all_narrowed(self.model.config):
            said.append(
                "recurrent layers keep their state, and any cache of their own, unquantized"
            )
        if options.train and not attention.is_plugged_into(self.model):
            said.append(
                "this family keeps its own attention, so the MFU counts masked scores too, and "
                "only a layer's input can be offloaded"
            )
        said += self.layout_of(placement).compromises(
            options.seq if options.train else options.prompt
        )
        if not self.experts and any(hasattr(x, "experts") for x in self.model.modules()):
            said.append(
                "the experts run as Transformers' code for this family has them, which may be "
                "every expert on every token; a serving stack would be faster"
            )
        if sharding.routes_tokens(options.sequences):
            said.append("each chip sends equally many tokens to the experts of each other chip")
        elif sharding.expert > 1:
            said.append(
                "the axis expert does not divide the batch, so it divides the width of every "
                "expert, and no tokens travel"
            )
        return said
