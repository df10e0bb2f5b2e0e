"""Registers the device with PyTorch."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
from torch._decomp import core_aten_decompositions
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from tpusim._device import attention, dispatch, module, patches, storage
from tpusim._device.autocast import autocast_wrappers
from tpusim._device.dynamo import compile_graph
from tpusim._device.launch import sync
from tpusim._device.operators import IMPLEMENTATIONS
from tpusim._device.optimizers import FUSED_STEPS
from tpusim._device.recurrent import CELLS
from tpusim._torch import sharding
from tpusim._torch.decompositions import decompositions
from tpusim._torch.lowering import LOWERINGS
from tpusim._torch.rewrites import REWRITES

# PyTorch's implementations for these only make a view, allocate, or check.
_LEFT_TO_PYTORCH = ("_unsafe_view", "_assert_tensor_metadata", "empty", "new_empty", "resize")
_libraries: list[torch.library.Library] = []


@functools.cache
def register() -> None:
    _setup_privateuseone_for_python_backend("tpu", module, device_guard=patches.DeviceGuard())
    _register_operators()
    torch.set_autocast_dtype("tpu", torch.bfloat16)
    torch._dynamo.register_backend(compile_graph, name="tpu")
    torch.serialization.register_package(0, _tag_of, _restore)
    # A step's end is where the graphs of a training loop repeat.
    register_optimizer_step_post_hook(_untraced(lambda *_: sync()))
    patches.apply()


def _untraced(function: Callable[..., Any]) -> Any:
    """Dynamo must not follow a compiled model into the device."""
    return torch._dynamo.disable(lambda *args, **kwargs: function(*args, **kwargs))


def _is_ours_to_run(op: Any) -> bool:
    """Views stay PyTorch's, and so do the operators whose gradients follow from their parts."""
    return (
        op.namespace == "aten"
        and torch._C._dispatch_has_kernel(op.name())
        and not torch._C._dispatch_has_kernel_for_dispatch_key(
            op.name(), "CompositeImplicitAutograd"
        )
        and not any(result.alias_info for result in op._schema.returns)
        and not op._opname.startswith(_LEFT_TO_PYTORCH)
    )


def _register_operators() -> None:
    aten, everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend([aten, everything])
    call = _untraced(dispatch.call)
    everything.fallback(call, "PrivateUse1")
    # PyTorch's generic implementations would come before the fallback.
    known = [
        *LOWERINGS,
        *REWRITES,
        *(op for op in core_aten_decompositions() if op in decompositions()),
    ]
    implementations = {op: functools.partial(call, op) for op in known if _is_ours_to_run(op)}
    for op, implementation in (
        implementations | {op: _untraced(f) for op, f in (IMPLEMENTATIONS | FUSED_STEPS).items()}
    ).items():
        aten.impl(op, implementation, "PrivateUse1")
    # These would copy a conjugate or negated destination first, and then write to the copy.
    for key in ("Conjugate", "Negative"):
        aten.impl("_copy_from", torch.library.fallthrough_kernel, key)
    # PyTorch's generic implementation calls a kernel that only its own devices have.
    aten.impl("conj_physical_", lambda x: x.copy_(x.conj_physical()), "PrivateUse1")
    composites = CELLS | {
        attention.SCALED_DOT_PRODUCT: attention.scaled_dot_product_attention,
        torch.ops.aten._has_compatible_shallow_copy_type.default: _can_take_data,
        torch.ops.aten.tensor_split.tensor_indices_or_sections: _split_at,
    }
    for op, composite in composites.items():
        for key in ("PrivateUse1", "AutogradPrivateUse1"):
            aten.impl(op, composite, key)
    everything.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for op, implementation in autocast_wrappers():
        aten.impl(op, _untraced(implementation), "AutocastPrivateUse1")
    sharding.LIBRARY.impl("mark_sharding", _untraced(storage.mark), "PrivateUse1")
    # Any host memory is as near to the chip as any other.
    aten.impl("_pin_memory", lambda x, device=None: x.clone(), "CPU")


def _can_take_data(tensor: torch.Tensor, data: torch.Tensor) -> bool:
    """Whether `tensor.data = data` works. `Module.to` then keeps each parameter the same object."""
    return all(
        x.device.type in ("cpu", "tpu") and x.layout == torch.strided and not x.is_quantized
        for x in (tensor, data)
    )


def _split_at(x: torch.Tensor, places: torch.Tensor, dim: int = 0) -> Any:
    """The places decide shapes, so the host needs them."""
    return torch.ops.aten.tensor_split.tensor_indices_or_sections.decompose(x, places.cpu(), dim)


def _tag_of(stored: Any) -> str | None:
    return "tpu:0" if stored.device.type == "tpu" else None


def _restore(stored: Any, location: str) -> Any:
    if location.partition(":")[0] != "tpu":
        return None
    on_host = torch.empty(0, dtype=torch.uint8, device="cpu").set_(stored)
    return storage.to_device(on_host).untyped_storage()
