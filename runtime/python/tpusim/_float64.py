"""Lets a PyTorch model whose code asks for float64, which the chip lacks, use float32."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any


def float64_as_float32() -> AbstractContextManager[Any]:
    """In this context, PyTorch code that asks for float64 or complex128 gets float32 or complex64.

    The results are then less precise than the model's own. Existing tensors keep their types.
    """
    import torch

    types = {torch.float64: torch.float32, torch.complex128: torch.complex64}
    methods: dict[Any, Any] = {
        torch.Tensor.double: torch.Tensor.float,
        torch.Tensor.cdouble: torch.Tensor.cfloat,  # type: ignore[attr-defined]
    }

    def narrowed(argument: Any) -> Any:
        return types.get(argument, argument) if isinstance(argument, torch.dtype) else argument

    class Narrowing(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, function: Callable[..., Any], _types: Any, args: Sequence[Any] = (),
            kwargs: dict[str, Any] | None = None,
        ) -> Any:  # fmt: skip
            if function is torch.Tensor.view:  # It reinterprets bytes.
                return function(*args, **(kwargs or {}))
            options = {name: narrowed(value) for name, value in (kwargs or {}).items()}
            return methods.get(function, function)(*map(narrowed, args), **options)

    return Narrowing()
