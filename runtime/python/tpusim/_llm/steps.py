"""Exports a model's prefill, and the steps that continue from its cache."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from tpusim._llm import attention, caches
from tpusim._torch.exporting import exported_program


@dataclass(frozen=True)
class Step:
    exported: ExportedProgram
    tokens: Tensor
    """The example inputs, which carry their shardings."""
    state: Sequence[Tensor] = ()


class _Forward(nn.Module):
    """It has the model's children as its own, so that reports show the model's own paths."""

    def __init__(self, model: Any, keeps_logits: bool) -> None:
        super().__init__()
        self._modules, self._parameters, self._buffers = (
            model._modules,
            model._parameters,
            model._buffers,
        )
        self.call_model, self.keeps_logits = model.forward, keeps_logits

    def sample(self, tokens: Tensor, cache: Any) -> list[Tensor]:
        outputs = self.call_model(input_ids=tokens, cache=cache, use_cache=True, logits_to_keep=1)
        logits = outputs.logits[:, -1]
        chosen = logits.argmax(-1, keepdim=True).to(tokens.dtype)
        return [chosen, logits] if self.keeps_logits else [chosen]


class Steps:
    """Each step returns the next tokens, and with `keeps_logits` their logits."""

    def __init__(
        self,
        model: Any,
        capacity: int,
        kv: str,
        *,
        has_rings: bool = True,
        keeps_logits: bool = False,
    ) -> None:
        attention.plug_into(model)
        self._model, self._keeps_logits = model, keeps_logits
        self._empty_cache = functools.partial(
            caches.empty_cache, model.config, capacity, kv, has_rings=has_rings
        )
        self._filled: Any = None

    def prefill(self, batch: int, length: int) -> Step:
        """Takes the prompts, and also returns the state of a new cache."""
        steps = self

        class Prefill(_Forward):
            def forward(self, tokens: Tensor) -> list[Tensor]:
                steps._filled = steps._empty_cache()
                return self.sample(tokens, steps._filled) + caches.state_of(steps._filled)

        tokens = self._zeros((batch, length), torch.int32)
        return Step(
            exported_program(Prefill(self._model, self._keeps_logits), (tokens,), None), tokens
        )

    def extend(self, batch: int, length: int) -> Step:
        """Takes further tokens, the number of earlier ones, and the state. It follows `prefill`."""
        filled = self._filled

        class Extend(_Forward):
            def forward(
                self, tokens: Tensor, position: Tensor, cache: list[Tensor]
            ) -> list[Tensor]:
                return self.sample(tokens, caches.resumed(filled, cache, position))

        tokens, position = self._zeros((batch, length), torch.int32), self._zeros((), torch.int32)
        state = [self._zeros((batch, *x.shape[1:]), x.dtype) for x in caches.state_of(filled)]
        module = Extend(self._model, self._keeps_logits)
        return Step(exported_program(module, (tokens, position, state), None), tokens, state)

    def _zeros(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self._model.device)
