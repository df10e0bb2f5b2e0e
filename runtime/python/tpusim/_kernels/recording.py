"""Turns the PyTorch operators of a kernel's body into StableHLO."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map, tree_map_only

from tpusim._torch.decompositions import decompositions, functional_form
from tpusim._torch.graph import Graph, Unsupported, Value, quoted
from tpusim._torch.lowering import LOWERINGS, lower
from tpusim._torch.places import current_source
from tpusim._torch.strides import Layout, as_type, read_strided, write_strided

_META = torch.device("meta")


class _KernelGraph(Graph):
    def require(self, condition: Value, message: str) -> None:
        """Checks nothing, since a block may hold any divisor beyond its tensor's edge."""


class _Contents(NamedTuple):
    """What a storage holds, in row-major order."""

    value: Value
    scope: object
    owner: Tensor
    """Keeps the storage's address from being used again."""


def _refuse_seed() -> Value:
    raise Unsupported("unsupported random numbers in a kernel")


class Recorder(TorchDispatchMode):
    """The body gets meta tensors. Views and writes go through their strides, as on a device."""

    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)
        self.graph: Graph = _KernelGraph(_refuse_seed)
        self._contents: dict[int, _Contents] = {}
        self._scopes = [object()]

    def locate(self, name: str) -> None:
        file, line = current_source()
        self.graph.location = f"{quoted(name)}({quoted(file)}:{line}:0)"

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """For the body of a loop or a branch, whose values do not outlive it."""
        self._scopes.append(object())
        yield
        self._scopes.pop()

    def tensor_of(self, value: Value, model: Tensor | None = None) -> Tensor:
        """With the strides of `model`, if those leave no gaps."""
        order = None if model is None else Layout.of(model).dense_order()
        with torch._C._DisableTorchDispatch():
            tensor = torch.empty(value.shape, dtype=value.dtype, device=_META)
            if model is not None and order is not None:
                tensor, value = tensor.as_strided(model.shape, model.stride()), value.permute(order)
        self._contents[tensor.untyped_storage()._cdata] = _Contents(value, self._scopes[-1], tensor)
        return tensor

    def value_of(self, tensor: Tensor) -> Value:
        if tensor.is_cpu and tensor.numel() == 1:
            with torch._C._DisableTorchDispatch():
                number = tensor.item()
            dtype = torch.float32 if tensor.dtype == torch.float64 else tensor.dtype
            return self.graph.full(tensor.shape, number, dtype)
        return read_strided(self._whole(tensor).value, Layout.of(tensor))

    def _whole(self, tensor: Tensor) -> _Contents:
        contents = self._contents.get(tensor.untyped_storage()._cdata)
        if contents is None:
            raise Unsupported("a kernel cannot use a tensor from outside; pass it as an input")
        if contents.scope not in self._scopes:
            raise Unsupported("a value cannot leave its loop or branch; write it to scratch")
        return contents._replace(value=as_type(contents.value, tensor.dtype))

    def _overwrite(self, tensor: Tensor, value: Value) -> None:
        whole = self._whole(tensor)
        if whole.scope is not self._scopes[-1]:
            raise Unsupported("a loop or branch cannot change a value from outside; use scratch")
        changed = write_strided(whole.value, Layout.of(tensor), value.to(tensor.dtype))
        self._contents[tensor.untyped_storage()._cdata] = whole._replace(value=changed)

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        self.locate(op._opname.strip("_"))
        args, kwargs = tree_map(self._on_meta, (args, kwargs or {}))
        return self._record(op, args, kwargs)

    def _on_meta(self, argument: Any) -> Any:
        if isinstance(argument, Tensor) and not argument.is_meta:
            return self.tensor_of(self.value_of(argument))
        return _META if isinstance(argument, torch.device) else argument

    def _record(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if op is torch.ops.aten._local_scalar_dense.default:
            raise Unsupported(
                "this value is not known until the kernel runs; "
                "use when, fori_loop, ds or torch.where rather than Python's own forms"
            )
        # Some that count as views, such as `to`, may copy.
        is_view = op.is_view and not op._can_decompose()
        if is_view or torch.Tag.inplace_view in op.tags or op._opname == "_unsafe_view":
            return op(*args, **kwargs)
        if op._opname.startswith(("empty", "new_empty")):
            model = op(*args, **kwargs)
            return self.tensor_of(self.graph.full(model.shape, 0, model.dtype), model)
        if op in LOWERINGS and not op.is_view:
            return self._lower(op, args, kwargs)
        functional, written = functional_form(op)
        if functional is not None and not written:
            op(*args, **kwargs)
            self._overwrite(args[0], self.value_of(self._record(functional, args, kwargs)))
            return args[0]
        with self:
            result = op.decompose(*args, **kwargs)
            if result is NotImplemented and op in decompositions():
                result = decompositions()[op](*args, **kwargs)
        if result is NotImplemented:
            raise Unsupported(f"unsupported operator {op}")
        if any(returned.alias_info for returned in op._schema.returns):
            return result
        # It may return a view of an argument, where the operator makes a copy.
        return tree_map_only(Tensor, lambda x: self.tensor_of(self.value_of(x), x), result)

    def _lower(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        expected = op(*args, **kwargs)
        examples = expected if isinstance(expected, list | tuple) else [expected]
        args, kwargs = tree_map_only(Tensor, self.value_of, (args, kwargs))
        values = lower(self.graph, op, args, kwargs, examples)
        results = [v and self.tensor_of(v, x) for v, x in zip(values, examples, strict=True)]
        return type(expected)(results) if examples is expected else results[0]
