"""Moves NumPy and PyTorch tensors to and from the bytes that the runtime takes."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tpusim._errors import BadInput

Bytes = NDArray[np.uint8]

# The libraries give each of these elements a byte, and the runtime packs them in pairs.
PACKED_TYPES = ("i4", "u4")


@functools.cache
def _library_names() -> dict[str, str]:
    """For the runtime's name of each element type, the one that NumPy and PyTorch share."""
    # Imported late: loading the system's libstdc++ before a conda torch breaks that torch.
    from tpusim import _native

    return {name: library for name, library, _ in _native.element_types}


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_wrapper(value: object) -> bool:
    """Whether it is a PyTorch tensor that is made of others, as torchao's quantized ones are."""
    return is_torch(value) and hasattr(value, "__tensor_flatten__")


def numpy_dtype(element: str) -> np.dtype[Any]:
    name = _library_names()[element]
    return np.dtype(getattr(ml_dtypes, name, name))


def element_name(dtype: object) -> str:
    """Of either library's type. One that the runtime lacks keeps its name, for the error."""
    name = str(dtype).removeprefix("torch.")
    return next((ours for ours, theirs in _library_names().items() if theirs == name), name)


def _pack(elements: Bytes) -> Bytes:
    packed = elements[::2] & np.uint8(15)
    packed[: elements.size // 2] |= elements[1::2] << 4
    return packed


def to_bytes(tensor: Any) -> tuple[str, list[int], Bytes]:
    """A program takes complex64 as f32, with a last dimension for the two parts."""
    if is_wrapper(tensor):
        raise BadInput(
            f"a {type(tensor).__name__} is made of other tensors, and can only be a weight"
        )
    if is_torch(tensor):
        dtype = tensor.dtype
        flat = tensor.detach().cpu().resolve_conj().resolve_neg().reshape(-1)
        if flat.stride() != (1,):
            flat = flat.new_empty(flat.shape).copy_(flat)
        data = flat.view(sys.modules["torch"].uint8).numpy()
    else:
        tensor = np.asarray(tensor)
        dtype = tensor.dtype.name
        native = tensor if tensor.dtype.isnative else tensor.astype(dtype)
        data = np.ascontiguousarray(native).reshape(-1).view(np.uint8)
    element = element_name(dtype)
    if element == "complex64":
        return "f32", [*tensor.shape, 2], data
    return element, list(tensor.shape), _pack(data) if element in PACKED_TYPES else data


def from_bytes(element: str, shape: Sequence[int], data: Bytes, *, as_torch: bool) -> Any:
    if element in PACKED_TYPES:
        data = np.stack([data & 15, data >> 4], axis=-1).reshape(-1)[: math.prod(shape)]
        if as_torch:  # PyTorch has names for the 4-bit types, but cannot compute with them.
            whole = element.replace("4", "8")
            data = data.view(numpy_dtype(element)).astype(numpy_dtype(whole)).view(np.uint8)
            element = whole
    if not as_torch:
        return data.view(numpy_dtype(element)).reshape(shape)
    torch = sys.modules["torch"]
    dtype = getattr(torch, _library_names()[element])
    if data.size == 0:
        return torch.empty(shape, dtype=dtype)
    return torch.from_numpy(data).view(dtype).reshape(shape)


def as_complex(pairs: Any) -> Any:
    """The complex numbers whose parts are the last dimension of a tensor of f32."""
    if is_torch(pairs):
        return sys.modules["torch"].view_as_complex(pairs)
    return pairs.view(np.complex64)[..., 0]
