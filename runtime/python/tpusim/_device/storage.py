"""Tensors on the device are PyTorch's own, so views and aliases are too.

Each storage carries a `Memory`. A tensor is read and written through its strides.
"""

import itertools
import math
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tpusim._device import functions, launch, metrics
from tpusim._device.nodes import Allocation, Memory, Node, Spec
from tpusim._errors import BadInput
from tpusim._tensors import to_bytes
from tpusim._torch.graph import TYPE_NAMES
from tpusim._torch.places import current_source
from tpusim._torch.sharding import permuted
from tpusim._torch.strides import Layout

DEVICE = torch.device("privateuseone", 0)
# Kernels for the CPU that touch no data serve any device.
METADATA_KERNELS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)

# Libraries tell storages apart by address. Ours are none that a host could have.
_FIRST_ADDRESS, _ADDRESS_STEP = 2**62, 2**37
_offsets = itertools.count(0, _ADDRESS_STEP)
_memories: weakref.WeakValueDictionary[int, Memory] = weakref.WeakValueDictionary()


def _tensor_on(storage: torch.UntypedStorage, layout: Layout, dtype: torch.dtype) -> Tensor:
    tensor = torch._C._acc.create_empty_tensor((0,), dtype)
    point_at(tensor, storage, layout)
    return tensor


def point_at(tensor: Tensor, storage: torch.UntypedStorage, layout: Layout) -> None:
    torch.ops.aten.set_.source_Storage_storage_offset.redispatch(
        METADATA_KERNELS, tensor, storage, layout.offset, layout.shape, layout.strides
    )


def allocate(layout: Layout, dtype: torch.dtype, node: Node | None = None) -> Tensor:
    is_dense = layout.offset == 0 and (0 in layout.shape or layout.dense_order() is not None)
    spec = Spec(layout.shape if is_dense else (layout.offset + layout.span(),), dtype)
    memory = Memory(spec, current_source())
    if node and spec.nbytes:
        memory.set(node)
    address = next(
        a for n in _offsets if (a := _FIRST_ADDRESS + n % _FIRST_ADDRESS) not in _memories
    )
    storage: Any = torch._C._construct_storage_from_data_pointer(address, DEVICE, spec.nbytes)
    storage.memory = _memories[address] = memory
    return _tensor_on(storage, layout, dtype)


def allocate_like(model: Tensor) -> Tensor:
    return allocate(Layout.of(model)._replace(offset=0), model.dtype)


def whole_of(storage: Any) -> Tensor:
    dtype = storage.memory.spec.dtype
    return _tensor_on(storage, Layout((storage.nbytes() // dtype.itemsize,), (1,), 0), dtype)


def memory_of(tensor: Tensor) -> Memory:
    """By address, since PyTorch's serializer makes storages of its own around ours."""
    return _memories[tensor.untyped_storage().data_ptr()]


def _as_marked(memory: Memory, node: Node) -> Node:
    if not memory.sharding or math.prod(memory.sharding[0]) != math.prod(node.spec.shape):
        return node
    return launch.record(functions.marking(node.spec, *memory.sharding), [node])[0]


def _contents(memory: Memory) -> Node:
    return _as_marked(memory, memory.node or launch.record(functions.zeros(memory.spec), [])[0])


def mark(tensor: Tensor, sharding: str) -> None:
    """The mark stays with the memory, through writes and launches."""
    memory, layout = memory_of(tensor), Layout.of(tensor)
    if tensor.numel() == 0:
        return
    if not _fills(tensor, memory, layout):
        raise BadInput("a view of a part of a tensor cannot be marked; mark its clone()")
    order = layout.dense_order() or ()
    memory.sharding = tuple(layout.shape[dim] for dim in order), permuted(sharding, order)


def _fills(tensor: Tensor, memory: Memory, layout: Layout) -> bool:
    return tensor.nbytes == memory.spec.nbytes and layout.dense_order() is not None


def read(tensor: Tensor) -> Node:
    spec, layout = Spec(tuple(tensor.shape), tensor.dtype), Layout.of(tensor)
    if spec.nbytes == 0:
        return launch.record(functions.zeros(spec), [])[0]
    whole = _contents(memory_of(tensor))
    if whole.spec == spec and tensor.is_contiguous():
        return whole
    # A block of bytes in HBM is passed by its address, so its position is no part of the graph.
    if isinstance(whole.origin, Allocation) and (order := layout.dense_order()) is not None:
        start = whole.index + layout.offset * spec.dtype.itemsize
        is_part = spec.nbytes < whole.spec.nbytes or spec.dtype != whole.spec.dtype
        if is_part:
            shape = tuple(spec.shape[dim] for dim in order)
            whole, layout = (
                Node(Spec(shape, spec.dtype), whole.origin, start),
                layout._replace(offset=0),
            )
            if tensor.is_contiguous():
                return whole
    return launch.record(functions.reading(whole.spec, layout, spec.dtype), [whole])[0]


def write(tensor: Tensor, node: Node) -> None:
    """The node has the tensor's shape and type."""
    if tensor.numel() == 0:
        return
    memory, layout = memory_of(tensor), Layout.of(tensor)
    if any(n > 1 and stride == 0 for n, stride in zip(*layout[:2], strict=True)):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )
    if not _fills(tensor, memory, layout):
        whole = _contents(memory)
        (node,) = launch.record(functions.writing(whole.spec, layout, tensor.dtype), [whole, node])
    elif not tensor.is_contiguous():
        order, sizes = layout.dense_order() or (), layout.shape
        strides = tuple(math.prod(sizes[dim + 1 :]) for dim in order)
        stored = Layout(tuple(sizes[dim] for dim in order), strides, 0)
        (node,) = launch.record(functions.reading(node.spec, stored, tensor.dtype), [node])
    memory.set(_as_marked(memory, node))


def upload(source: Tensor) -> Node:
    """From a tensor on the CPU."""
    launch.reserve(source.nbytes)
    with metrics.timed("TransferToDeviceTime"):
        data = to_bytes(source)[2].copy() if source.numel() else np.empty(0, np.uint8)
    metrics.sample("OutboundData", data.nbytes)
    return Node(Spec(tuple(source.shape), source.dtype), Allocation(data))


def copy_from_host(tensor: Tensor, source: Tensor) -> None:
    """As on a GPU, the host converts and arranges the elements."""
    memory, layout = memory_of(tensor), Layout.of(tensor)
    source = source.to(tensor.dtype).expand(tensor.shape)
    if _fills(tensor, memory, layout):
        memory.set(upload(source.permute(layout.dense_order() or ())))
    elif tensor.dtype in TYPE_NAMES:
        write(tensor, upload(source))
    elif tensor.numel():
        whole = _on_host(memory, tensor.dtype).clone()
        whole.as_strided(*layout).copy_(source)
        memory.set(upload(whole))


def _on_host(memory: Memory, dtype: torch.dtype) -> Tensor:
    launch.demand(memory)
    data = memory.node.data() if memory.node else np.zeros(memory.spec.nbytes, np.uint8)
    return torch.from_numpy(data[: len(data) - len(data) % dtype.itemsize]).view(dtype)


def download(tensor: Tensor) -> Tensor:
    """A copy on the CPU."""
    if tensor.numel() == 0:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    whole = _on_host(memory_of(tensor), tensor.dtype)
    with metrics.timed("TransferFromDeviceTime"):
        copy = whole.as_strided(*Layout.of(tensor)).clone()
    metrics.sample("InboundData", copy.nbytes)
    return copy


def to_device(source: Tensor) -> Tensor:
    tensor = allocate_like(torch.empty_like(source, device="meta"))
    copy_from_host(tensor, source)
    return tensor


def is_on_device(value: object) -> bool:
    return isinstance(value, Tensor) and value.device.type == "tpu"
