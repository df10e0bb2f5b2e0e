"""Writes a PyTorch or JAX model as the files that tpuc's `readStagedModel` reads.

They are the StableHLO and, beside it, the weights and the model's interface.
"""

import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tpusim._jax import BYTECODE_MAGIC, stablehlo_of
from tpusim._signature import Signature, form_of, is_random_key, named_arguments, positional_names
from tpusim._tensors import is_wrapper


def _write_interface(text: Path, signature: Signature, aliases: Mapping[str, str]) -> None:
    interface = {"signature": signature.json(), "weight_aliases": aliases}
    text.with_name("interface.json").write_text(json.dumps(interface), encoding="utf-8")


def stage_torch(
    source: Any,
    args: Sequence[Any] | None,
    kwargs: Mapping[str, Any] | None,
    shapes: Mapping[str, Sequence[int]],
    text: Path,
) -> None:
    """`source` is a module, an ExportedProgram, or the path of a .pt2."""
    import torch

    from tpusim._torch.exporting import exported_program, parameter_names
    from tpusim._torch.importer import write_stablehlo
    from tpusim._torch.shapes import with_static_shapes

    exported = exported_program(source, args, kwargs)
    wrapped = {name: form_of(x) for name, x in exported.state_dict.items() if is_wrapper(x)}
    program = with_static_shapes(exported, shapes)
    imported = write_stablehlo(program, text, text.with_name("weights.safetensors"))
    is_module = isinstance(source, torch.nn.Module)
    names = positional_names(source.forward) if is_module else parameter_names(exported)
    signature, leaves = (
        Signature("torch", names, wrapped_weights=wrapped),
        iter(imported.user_inputs),
    )
    for root, tree in named_arguments(signature, program.call_spec.in_spec):
        signature.add_traced(root, tree, leaves)
    _write_interface(text, signature, imported.weight_aliases)


def stage_jax_export(source: Any, text: Path) -> None:
    """`source` is a `jax.export.Exported`, its serialized bytes, or StableHLO's bytecode."""
    text.write_text(stablehlo_of(source), encoding="utf-8")
    if isinstance(source, bytes | bytearray):
        if source.startswith(BYTECODE_MAGIC):
            return
        import jax

        source = jax.export.deserialize(bytearray(source))
    _write_interface(text, _signature_of(source, []), {})


def stage_jax_function(
    jitted: Any, exported: Any, args: Sequence[Any], kwargs: Mapping[str, Any], text: Path
) -> None:
    """An export has no trace of static arguments, so they come from the call that made it."""
    # JAX has no public way to ask a jitted function which of its arguments are static.
    info = getattr(jitted, "_jit_info", None)
    numbers = {n + len(args) * (n < 0) for n in info.static_argnums} if info else set()
    whole = Signature("jax", positional_names(jitted))
    roots = [whole.root_at(i) for i in range(len(args))]
    signature = _signature_of(exported, [r for i, r in enumerate(roots) if i not in numbers])
    signature.positional = whole.positional
    static = {roots[i]: value for i, value in enumerate(args) if i in numbers}
    static |= {name: v for name, v in kwargs.items() if info and name in info.static_argnames}
    for root, value in static.items():
        signature.add_static(root, value)
    names = {number: path for path, number in signature.inputs.items()}
    text.write_text(stablehlo_of(exported, names), encoding="utf-8")
    _write_interface(text, signature, {})


def _signature_of(exported: Any, positional: list[str]) -> Signature:
    signature, numbers = Signature("jax", positional), itertools.count()
    for root, tree in named_arguments(signature, exported.in_tree):
        signature.add_traced(root, tree, numbers)
    for path, number in signature.inputs.items():
        if is_random_key(exported.in_avals[number]):
            signature.add_key_type(path, exported.in_avals[number].dtype)
    return signature
