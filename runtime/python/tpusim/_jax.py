"""Gets StableHLO text from a JAX function, or from what JAX serializes."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tpusim._errors import BadInput, first_line

_BYTECODE = b"ML\xefR"
_GENERATIONS = ("v2", "v3", "v4", "v5e", "v5p", "v6e")


def is_jax_function(source: Any) -> bool:
    return "jax" in sys.modules and isinstance(source, sys.modules["jax"].stages.Wrapped)


def export_function(
    jitted: Any, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None, target: str
) -> Any:
    """Kernels may ask which chip they are for. One that is no preset passes for the newest."""
    import jax

    if args is None and kwargs is None:
        raise BadInput("a JAX function needs example arguments, as in args=(x,)")
    generation = target.removeprefix("tpu-")
    kind = f"TPU {generation if generation in _GENERATIONS else _GENERATIONS[-1]}"
    chip = jax.sharding.AbstractDevice(kind, 1, "tpu")
    args = (args,) if hasattr(args, "shape") else args or ()
    try:
        with jax.sharding.use_abstract_mesh(
            jax.sharding.AbstractMesh((), (), abstract_device=chip)
        ):
            return jax.export.export(jitted, platforms=["tpu"])(*args, **(kwargs or {}))
    except Exception as error:
        raise BadInput(f"JAX cannot export the function: {first_line(error)}") from error


def stablehlo_of(source: Any) -> str:
    """Takes a `jax.export.Exported`, its serialized bytes, or StableHLO's bytecode."""
    try:
        import jax
    except ImportError as error:
        raise BadInput(
            "reading a jax.export artifact or StableHLO bytecode needs: pip install jax flatbuffers"
        ) from error
    try:
        if not isinstance(source, bytes | bytearray):
            return _module_of(source)
        if source.startswith(_BYTECODE):
            return _text_of(bytes(source))
        return _module_of(jax.export.deserialize(bytearray(source)))
    except Exception as error:
        raise BadInput(f"JAX cannot read it: {first_line(error)}") from error


def _module_of(exported: Any) -> str:
    import jax

    # A module lacks the arguments that it does not use, and may take the platform as one more.
    if len(exported.platforms) > 1 or len(exported.module_kept_var_idx) < len(exported.in_avals):
        platform = "tpu" if "tpu" in exported.platforms else exported.platforms[0]

        def call(*arg: Any) -> Any:
            args, kwargs = exported.in_tree.unflatten(arg)
            return exported.call(*args, **kwargs)

        specs = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in exported.in_avals]
        with jax.enable_x64(any(spec.dtype.itemsize == 8 for spec in specs)):
            whole = jax.jit(call, keep_unused=True)
            exported = jax.export.export(whole, platforms=[platform])(*specs)
    return str(exported.mlir_module())


def _text_of(bytecode: bytes) -> str:
    from jax.extend.mlir import deserialize_portable_artifact, ir
    from jax.interpreters.mlir import make_ir_context

    with make_ir_context() as context:
        is_portable = b"StableHLO_v" in bytecode[:64]
        module: Any = (
            deserialize_portable_artifact(bytecode, context)
            if is_portable
            else ir.Module.parse(bytecode)
        )
        return str(module.operation.get_asm(enable_debug_info=True))
