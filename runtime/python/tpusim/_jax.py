"""Gets StableHLO text from a JAX function, or from what JAX serializes."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tpusim._errors import BadInput, first_line

BYTECODE_MAGIC = b"ML\xefR"
_LOCATED_FRAMES = 64


def is_jax_function(source: Any) -> bool:
    return "jax" in sys.modules and isinstance(source, sys.modules["jax"].stages.Wrapped)


@functools.cache
def _hide_own_frames() -> None:
    """JAX gives an op the innermost line outside its own code, which must not be one of ours."""
    from jax.extend.source_info_util import register_exclusion

    register_exclusion(f"{Path(__file__).parent}{os.sep}")


@contextlib.contextmanager
def _deep_stacks() -> Iterator[None]:
    """An op's location has ten frames by default, and a library's stack is deeper than that."""
    import jax

    option = "jax_traceback_in_locations_limit"
    before = getattr(jax.config, option)
    jax.config.update(option, before if before < 0 else max(before, _LOCATED_FRAMES))
    try:
        yield
    finally:
        jax.config.update(option, before)


def export_function(
    jitted: Any,
    args: Sequence[Any] | None,
    kwargs: Mapping[str, Any] | None,
    target: str,
    settings: Sequence[str],
) -> Any:
    """Kernels may ask which chip they are for, and are told the target with its settings."""
    import jax

    from tpusim._jax_chip import traced_for

    _hide_own_frames()
    if args is None and kwargs is None:
        raise BadInput("a JAX function needs example arguments, as in args=(x,)")
    args = (args,) if hasattr(args, "shape") else args or ()
    with traced_for(target, settings), _deep_stacks():
        try:
            # JAX does not promise that this call keeps its form in stored exports. Ours is
            # compiled at once.
            unstable = [jax.export.DisabledSafetyCheck.custom_call("ragged_all_to_all")]
            export = jax.export.export(jitted, platforms=["tpu"], disabled_checks=unstable)
            return export(*args, **(kwargs or {}))
        except Exception as error:
            raise BadInput(f"JAX cannot export the function: {first_line(error)}") from error


def stablehlo_of(source: Any, names: Mapping[int, str] | None = None) -> str:
    """Takes a `jax.export.Exported`, its serialized bytes, or StableHLO's bytecode.

    An export does not record the names of its unused arguments, so `names` may give them by number.
    """
    try:
        import jax
    except ImportError as error:
        raise BadInput(
            "reading a jax.export artifact or StableHLO bytecode needs: pip install jax flatbuffers"
        ) from error
    try:
        if not isinstance(source, bytes | bytearray):
            return _module_of(source, names or {})
        if source.startswith(BYTECODE_MAGIC):
            return _text_of(bytes(source))
        return _module_of(jax.export.deserialize(bytearray(source)), {})
    except Exception as error:
        raise BadInput(f"JAX cannot read it: {first_line(error)}") from error


def _module_of(exported: Any, names: Mapping[int, str]) -> str:
    """A module lacks the arguments that it does not use, and may take the platform as one more."""
    from jax.extend.mlir import ir
    from jax.extend.mlir.dialects import func, stablehlo
    from jax.interpreters.mlir import ir_constant, make_ir_context

    kept, platforms = exported.module_kept_var_idx, list(exported.platforms)
    if len(platforms) == 1 and len(kept) == len(exported.in_avals):
        return str(exported.mlir_module())
    with make_ir_context(), ir.Location.unknown():
        module: Any = ir.Module.parse(exported.mlir_module())
        inner: Any = ir.SymbolTable(module.operation)["main"]
        inner.attributes["sym_name"] = ir.StringAttr.get("exported.main")
        first = len(inner.arguments) - len(kept)
        places = {number: first + i for i, number in enumerate(kept)}
        types = [
            inner.arguments[places[i]].type if i in places else _type_of(aval)
            for i, aval in enumerate(exported.in_avals)
        ]
        main: Any = func.FuncOp(
            "main", (types, inner.type.results), ip=ir.InsertionPoint(module.body)
        )
        if "arg_attrs" in inner.attributes:
            main.arg_attrs = [
                inner.arg_attrs[places[i]] if i in places else ir.DictAttr.get({})
                for i in range(len(types))
            ]
        if "res_attrs" in inner.attributes:
            main.result_attrs = inner.result_attrs
        locations = [
            inner.arguments[places[i]].location
            if i in places
            else ir.Location.name(names.get(i, f"arg{i}"))
            for i in range(len(types))
        ]
        with ir.InsertionPoint(main.body.blocks.append(*types, arg_locs=locations)):
            platform = np.int32(platforms.index("tpu") if "tpu" in platforms else 0)
            leading = [
                stablehlo.convert(argument.type, ir_constant(platform))
                for argument in inner.arguments[:first]
            ]
            operands = [*leading, *(main.arguments[i] for i in kept)]
            func.ReturnOp(func.CallOp(inner.type.results, "exported.main", operands).results)
        return str(module.operation.get_asm(enable_debug_info=True))


def _type_of(aval: Any) -> Any:
    import jax
    from jax.extend.mlir import ir
    from jax.interpreters.mlir import dtype_to_ir_type

    if jax.numpy.issubdtype(aval.dtype, jax.dtypes.prng_key):
        aval = jax.eval_shape(jax.random.key_data, aval)
    shape = [n if isinstance(n, int) else ir.ShapedType.get_dynamic_size() for n in aval.shape]
    return ir.RankedTensorType.get(shape, dtype_to_ir_type(aval.dtype))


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
