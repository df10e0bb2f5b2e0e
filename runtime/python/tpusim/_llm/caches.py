"""A model's cache as a list of tensors, which a prefill makes and later steps update in place.

Attention gets our own layer of cache, which has no state in Python and may be quantized. Layers
with a recurrent state keep Transformers' own.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import cache_utils

from tpusim._errors import BadInput
from tpusim._llm.collectives import with_copied_heads
from tpusim._llm.weights import quantize

_KEPT_LAYERS = (
    cache_utils.LinearAttentionLayer,
    cache_utils.LinearAttentionAndStaticFullAttentionLayer,
    cache_utils.DummyLayer,
)


class KeysAndValues(cache_utils.CacheLayerMixin):
    """Without a `position` it takes a prompt, whose attention reads the new keys themselves.

    A ring has room only for a sliding window, and holds token i at i modulo its capacity. Its order
    does not matter to a single query: once it has wrapped, that query sees all of it.
    """

    is_compileable = True

    def __init__(self, capacity: int, kind: str, *, is_sliding: bool, is_ring: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.capacity, self.kind, self.is_sliding, self.is_ring = (
            capacity,
            kind,
            is_sliding,
            is_ring,
        )
        self.position: Tensor | None = None
        self.stored: dict[int, Tensor] = {}
        """The keys and the values. If quantized, each is followed by its scales."""

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        """A prompt's `update` makes the tensors."""

    def update(
        self, key_states: Tensor, value_states: Tensor, *_args: Any, **_kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        key_states, value_states = map(with_copied_heads, (key_states, value_states))
        new = [*self._narrowed(key_states), *self._narrowed(value_states)]
        if self.position is None:
            self.stored = dict(enumerate(map(self._laid_out, new)))
            self.is_initialized = True
            return key_states, value_states
        slots = self.position + torch.arange(key_states.shape[2], device=key_states.device)
        slots = slots % self.capacity if self.is_ring else slots
        whole = self.stored
        for i, part in enumerate(new):
            whole[i][:, :, slots] = part
        if self.kind == "bf16":
            return whole[0], whole[1]
        keys, values = (whole[i].to(key_states.dtype) * whole[i + 1][..., None] for i in (0, 2))
        return keys, values

    def _narrowed(self, states: Tensor) -> list[Tensor]:
        if self.kind == "bf16":
            return [states]
        narrow, scale = quantize(states, self.kind, -1)
        return [narrow, scale.squeeze(-1)]

    def _laid_out(self, prompt: Tensor) -> Tensor:
        length = prompt.shape[2]
        if length > self.capacity:
            return prompt[:, :, -self.capacity :].roll(length % self.capacity, 2)
        return functional.pad(prompt, (0, 0) * (prompt.dim() - 3) + (0, self.capacity - length))

    def get_mask_sizes(self, query_length: int) -> tuple[int, Any]:
        if self.position is None:
            return query_length, 0
        first = (self.position + 1 - self.capacity).clamp_min(0) if self.is_ring else 0
        return self.capacity, first

    def get_seq_length(self) -> Any:
        return 0 if self.position is None else self.position

    def get_max_length(self) -> int:
        return self.capacity


def empty_cache(config: Any, capacity: int, kind: str, *, has_rings: bool) -> Any:
    """Rings take one token at a time, so a cache for chunks of a prompt cannot have them."""
    cache = cache_utils.StaticCache(config, max_cache_len=capacity)
    types, _ = cache_utils.get_layer_types_and_kwargs(config)
    for number, (layer, name) in enumerate(zip(cache.layers, types, strict=True)):
        if type(layer) in (cache_utils.StaticLayer, cache_utils.StaticSlidingWindowLayer):
            window = layer.get_max_length()
            is_ring = has_rings and name == "sliding_attention" and window < capacity
            is_sliding = isinstance(layer, cache_utils.StaticSlidingWindowLayer)
            cache.layers[number] = KeysAndValues(
                window if is_ring else capacity, kind, is_sliding=is_sliding, is_ring=is_ring
            )
        elif type(layer) not in _KEPT_LAYERS:
            raise BadInput(f"tpusim llm has no cache for layers of the type {name}")
    return cache


def is_all_narrowed(config: Any) -> bool:
    """Whether the type that the user chooses for the cache applies to all of it."""
    layers = empty_cache(config, 1, "bf16", has_rings=False).layers
    return all(isinstance(x, KeysAndValues | cache_utils.DummyLayer) for x in layers)


def _places_in(layer: Any) -> Iterator[tuple[dict[Any, Any], Any]]:
    """Where a layer keeps its tensors: in its attributes, and in those that are dicts."""
    for owner in [vars(layer), *(x for x in vars(layer).values() if isinstance(x, dict))]:
        yield from ((owner, key) for key, x in owner.items() if isinstance(x, Tensor))


def state_of(cache: Any) -> list[Tensor]:
    """Its tensors, whose first dimension is the batch. A scalar is a length, and is left out."""
    tensors = (owner[key] for layer in cache.layers for owner, key in _places_in(layer))
    return [tensor for tensor in tensors if tensor.dim() > 0]


def resumed(filled: Any, state: Sequence[Tensor], position: Tensor) -> Any:
    """A cache like `filled`, which a prefill has left, with this state and so many tokens."""
    cache, tensors = copy.copy(filled), iter(state)
    cache.layers = [copy.copy(layer) for layer in filled.layers]
    for layer in cache.layers:
        vars(layer).update({k: dict(x) for k, x in vars(layer).items() if isinstance(x, dict)})
        for owner, key in _places_in(layer):
            owner[key] = next(tensors) if owner[key].dim() > 0 else position.clone()
        if isinstance(layer, KeysAndValues):
            layer.position = position
    return cache
