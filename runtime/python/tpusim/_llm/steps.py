"""Records a model's prefill, and the steps that continue from its cache."""

import functools
from typing import Any

import torch
from torch import Tensor

from tpusim._errors import BadInput
from tpusim._llm import caches
from tpusim._llm.binding import Binding
from tpusim._llm.layouts import Layout
from tpusim._llm.program_text import StepRecorder


def tokens_of(recorder: StepRecorder, name: str, batch: int, length: int) -> Tensor:
    """A batch that the groups of chips cannot share evenly is padded."""
    layout, recorder.query_length = recorder.layout, length
    part = (-(-batch // layout.count(layout.manual)), length)
    return recorder.argument(name, part, torch.int32, layout.of_batch(part, "sequence"))


class Steps:
    """Each step is StableHLO text. It returns the next tokens, with `keeps_logits` their logits,
    and then the cache."""

    def __init__(
        self, model: Any, layout: Layout, capacity: int, kv: str, *, has_rings: bool = True,
        keeps_logits: bool = False, spare_capacity: float = 1,
    ) -> None:  # fmt: skip
        self._model, self._layout, self._keeps_logits = model, layout, keeps_logits
        self._recorder = functools.partial(StepRecorder, layout, spare_capacity=spare_capacity)
        self._empty_cache = functools.partial(
            caches.empty_cache, model.config, capacity, kv, has_rings=has_rings
        )
        self._filled: Any = None

    @property
    def state(self) -> list[Tensor]:
        """The tensors of the cache that the latest prefill has made."""
        return caches.state_of(self._filled)

    def prefill(self, batch: int, length: int) -> str:
        recorder = self._recorder()
        tokens = tokens_of(recorder, "tokens", batch, length)
        with torch.no_grad(), Binding(self._model, recorder).bound():
            self._filled = self._empty_cache()
            self._sample(recorder, tokens, self._filled)
        return recorder.text()

    def extend(self, batch: int, length: int) -> str:
        """Takes further tokens, the number of earlier ones, and the cache. It follows `prefill`."""
        recorder = self._recorder()
        tokens = tokens_of(recorder, "tokens", batch, length)
        position = recorder.argument("position", (), torch.int32, ())
        state = []
        for number, like in enumerate(self.state):
            part = (len(tokens), *like.shape[1:])
            spec = self._layout.of_cache(part)
            state.append(
                recorder.argument(f"cache_{number}", part, like.dtype, spec, "tpu.donated")
            )
        with torch.no_grad(), Binding(self._model, recorder).bound():
            self._sample(recorder, tokens, caches.resumed(self._filled, state, position))
        return recorder.text()

    def _sample(self, recorder: StepRecorder, tokens: Tensor, cache: Any) -> None:
        outputs = self._model(input_ids=tokens, cache=cache, use_cache=True, logits_to_keep=1)
        if not caches.state_of(cache) or outputs.logits.shape[1] != 1:
            raise BadInput(
                f"{type(self._model).__name__} does not take the arguments cache and "
                "logits_to_keep, as Transformers' decoders do; time it with tpusim.compile instead"
            )
        logits = outputs.logits[:, -1]
        with recorder.inside("sampling"):
            chosen = logits.argmax(-1, keepdim=True).to(tokens.dtype)
        recorder.result("chosen", chosen, self._layout.of_batch(chosen.shape))
        if self._keeps_logits:
            recorder.result("logits", logits, self._layout.of_batch(logits.shape))
        for number, x in enumerate(caches.state_of(cache)):
            recorder.result(f"cache_{number}.new", x, self._layout.of_cache(x.shape))
