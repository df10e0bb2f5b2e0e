"""Tensors on the device are PyTorch's own, so views and aliases are too.

Each storage carries a `Memory`. A tensor is read and written through its strides. Nodes hold
complex64 as f32, with a last dimension for the two parts.
"""

import itertools
import math
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from tpusim._device import functions, launch, metrics
from tpusim._device.nodes import Memory, Node, Spec
from tpusim._errors import BadInput
from tpusim._native import Buffer
from tpusim._tensors import to_bytes
from tpusim._torch.graph import TYPE_NAMES
from tpusim._torch.places import current_source
from tpusim._torch.sharding import permuted
from tpusim._torch.strides import Layout

DEVICE = torch.device("privateuseone", 0)
# The CPU's implementations of operators that touch no data serve any device.
METADATA_DISPATCH = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)

# Libraries tell storages apart by address, so each gets one that no host memory could have.
_FIRST_ADDRESS, _ADDRESS_SPACING = 2**62, 2**37
_offsets = itertools.count(0, _ADDRESS_SPACING)
_memories: weakref.WeakValueDictionary[int, Memory] = weakref.WeakValueDictionary()


def _tensor_on(storage: torch.UntypedStorage, layout: Layout, dtype: torch.dtype) -> Tensor:
    tensor = torch._C._acc.create_empty_tensor((0,), dtype)
    point_at(tensor, storage, layout)
    return tensor


def point_at(tensor: Tensor, storage: torch.UntypedStorage, layout: Layout) -> None:
    torch.ops.aten.set_.source_Storage_storage_offset.redispatch(
        METADATA_DISPATCH, tensor, storage, layout.offset, layout.shape, layout.strides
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
    return _tensor_on(_storage_at(address, memory), layout, dtype)


def _storage_at(address: int, memory: Memory) -> torch.UntypedStorage:
    nbytes = memory.spec.nbytes
    storage: Any = torch._C._construct_storage_from_data_pointer(address, DEVICE, nbytes)
    storage.memory = _memories[address] = memory
    return cast(torch.UntypedStorage, storage)


def resize(storage: Any, nbytes: int) -> Any:
    """Keeps the bytes that fit, and returns the storage. Every tensor on it follows."""
    old = whole_of(storage)
    old = old if nbytes % old.itemsize == 0 else old.view(torch.uint8)
    new = old.new_empty(nbytes // old.itemsize)
    memory, kept = memory_of(old), min(len(old), len(new))
    if memory.node:
        new[:kept] = old[:kept]
    memory.become(memory_of(new))
    address = storage.data_ptr()
    resized = _storage_at(address, memory)
    # Older PyTorch cannot change a storage's size. Its other tensors then only report the old one.
    if not hasattr(storage, "_swap_data_ptr_"):
        return resized
    storage._swap_data_ptr_(torch._C._construct_storage_from_data_pointer(address, DEVICE, 0))
    storage._swap_data_ptr_(resized)
    return storage


def allocate_like(model: Tensor) -> Tensor:
    return allocate(Layout.of(model)._replace(offset=0), model.dtype)


def whole_of(storage: Any, dtype: torch.dtype | None = None) -> Tensor:
    """All of a storage as a flat tensor, by default of the type that it was made with."""
    spec = _memories[storage.data_ptr()].spec
    dtype = dtype or spec.dtype
    return _tensor_on(storage, Layout((spec.nbytes // dtype.itemsize,), (1,), 0), dtype)


def memory_of(tensor: Tensor) -> Memory:
    """It looks up the address, since PyTorch's serializer makes storages of its own around ours."""
    return _memories[tensor.untyped_storage().data_ptr()]


def _as_marked(memory: Memory, node: Node) -> Node:
    if not memory.sharding or math.prod(memory.sharding[0]) != math.prod(node.spec.shape):
        return node
    return launch.record(functions.marking(node.spec, *memory.sharding), [node])[0]


def _contents(memory: Memory, dtype: torch.dtype) -> Node:
    """The whole memory. It is read as `dtype` if the chip lacks its own type, such as complex."""
    node, spec = memory.node, memory.node.spec if memory.node else memory.spec
    if spec.dtype not in TYPE_NAMES:
        spec = Spec((spec.nbytes // dtype.itemsize,), dtype)
        node = node and Node(spec, node.origin, node.index)
    return _as_marked(memory, node or launch.record(functions.zeros(spec), [])[0])


def _signed_as(tensor: Tensor, node: Node) -> Node:
    """PyTorch may negate or conjugate a tensor by a bit, and leave its memory as it is."""
    if tensor.is_conj() and tensor.dtype == torch.complex64:
        (node,) = launch.record(functions.conjugating(node.spec), [node])
    if tensor.is_neg():
        (node,) = launch.record(functions.applying("negate", node.spec), [node])
    return node


def _as_real(tensor: Tensor) -> Tensor:
    """The memory of complex64 as pairs. Any other tensor stays as it is."""
    if tensor.dtype != torch.complex64:
        return tensor
    shape, strides, offset = Layout.of(tensor)
    pairs = Layout((*shape, 2), (*(2 * stride for stride in strides), 1), 2 * offset)
    return _tensor_on(tensor.untyped_storage(), pairs, torch.float32)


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
    return _signed_as(tensor, _read_stored(_as_real(tensor)))


def _read_stored(tensor: Tensor) -> Node:
    spec, layout = Spec(tuple(tensor.shape), tensor.dtype), Layout.of(tensor)
    if spec.nbytes == 0:
        return launch.record(functions.zeros(spec), [])[0]
    whole = _contents(memory_of(tensor), spec.dtype)
    if whole.spec == spec and tensor.is_contiguous():
        return whole
    # A contiguous part of a buffer is passed as a view, so that its offset needs no new program.
    if isinstance(whole.origin, Buffer) and (order := layout.dense_order()) is not None:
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
    """The node has the shape and the type that `read` would give."""
    if tensor.numel() == 0:
        return
    node, tensor = _signed_as(tensor, node), _as_real(tensor)
    memory, layout = memory_of(tensor), Layout.of(tensor)
    if any(n > 1 and stride == 0 for n, stride in zip(*layout[:2], strict=True)):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )
    if not _fills(tensor, memory, layout):
        whole = _contents(memory, tensor.dtype)
        (node,) = launch.record(functions.writing(whole.spec, layout, tensor.dtype), [whole, node])
    elif not tensor.is_contiguous():
        order, sizes = layout.dense_order() or (), layout.shape
        strides = tuple(math.prod(sizes[dim + 1 :]) for dim in order)
        stored = Layout(tuple(sizes[dim] for dim in order), strides, 0)
        (node,) = launch.record(functions.reading(node.spec, stored, tensor.dtype), [node])
    memory.set(_as_marked(memory, node))


def upload(source: Tensor) -> Node:
    """From a tensor on the CPU."""
    element, shape, data = to_bytes(source if source.numel() else source.new_empty(source.shape))
    # The device holds the types that it cannot compute with as plain bytes.
    stored = (element, shape, data) if source.dtype in TYPE_NAMES else ("u8", [data.nbytes], data)
    buffer = launch.put(stored)
    metrics.sample("OutboundData", data.nbytes)
    return Node(Spec(tuple(source.shape), source.dtype), buffer)


def copy_from_host(tensor: Tensor, source: Tensor) -> None:
    """As on a GPU, the host converts and arranges the elements."""
    memory, layout = memory_of(tensor), Layout.of(tensor)
    source = source.to(tensor.dtype).expand(tensor.shape)
    if _fills(tensor, memory, layout):
        memory.set(upload(_with_bits_of(tensor, source).permute(layout.dense_order() or ())))
    elif tensor.dtype in TYPE_NAMES:
        write(tensor, upload(source))
    elif tensor.numel():
        whole = download(whole_of(tensor.untyped_storage(), tensor.dtype))
        whole.as_strided(*layout).copy_(_with_bits_of(tensor, source))
        memory.set(upload(whole))


def _with_bits_of(model: Tensor, values: Tensor) -> Tensor:
    """Turns a tensor's values into what its memory holds, or the other way round."""
    values = values.conj_physical() if model.is_conj() else values
    return values.neg() if model.is_neg() else values


def _on_host(memory: Memory, dtype: torch.dtype) -> Tensor:
    """It shares the buffer's bytes, so it is valid only while `launch.lock` is held."""
    launch.demand(memory)
    nbytes = memory.spec.nbytes - memory.spec.nbytes % dtype.itemsize
    if not (node := memory.node):
        return torch.zeros(nbytes, dtype=torch.uint8, device="cpu").view(dtype)
    assert isinstance(node.origin, Buffer)
    return torch.from_numpy(node.origin.share()[node.index : node.index + nbytes]).view(dtype)


def download(tensor: Tensor) -> Tensor:
    """A copy on the CPU."""
    if tensor.numel() == 0:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    with launch.lock:
        whole = _on_host(memory_of(tensor), tensor.dtype)
        with metrics.timed("TransferFromDeviceTime"):
            copy = _with_bits_of(tensor, whole.as_strided(*Layout.of(tensor)).clone())
    metrics.sample("InboundData", copy.nbytes)
    return copy


def download_together(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The copies overlap where the tensors do, since operators check for overlap."""
    keys = [(memory_of(tensor), tensor.dtype) for tensor in tensors]
    counts, wholes, copies = Counter(keys), {}, []
    for key, tensor in zip(keys, tensors, strict=True):
        is_plain = counts[key] == 1 and 0 not in tensor.stride()
        if is_plain or tensor.numel() == 0 or tensor.is_conj() or tensor.is_neg():
            copies.append(download(tensor))
            continue
        if key not in wholes:
            wholes[key] = download(whole_of(tensor.untyped_storage(), tensor.dtype))
        copies.append(wholes[key].as_strided(*Layout.of(tensor)))
    return copies


def to_device(source: Tensor) -> Tensor:
    if source.layout != torch.strided or source.is_quantized:
        raise NotImplementedError("the TPU has no sparse or quantized tensors; use .cpu() first")
    tensor = allocate_like(torch.empty_like(source, device="meta"))
    copy_from_host(tensor, source)
    return tensor


def is_on_device(value: object) -> bool:
    return isinstance(value, Tensor) and value.device.type == "tpu"
