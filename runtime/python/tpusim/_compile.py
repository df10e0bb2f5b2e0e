"""Runs tpuc as a child, which keeps libMLIR out of this process."""

import functools
import hashlib
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tpusim._children import run_tool, temporary_folder
from tpusim._errors import BadInput, Error
from tpusim._jax import export_function, is_jax_function, stablehlo_of
from tpusim._program import Program, Settings, load_native, spell_settings

TPUC = Path(__file__).parent / "bin" / "tpuc"
_TEXT_NAME = "model.mlir"
_WARNING = "tpuc: warning: "


def compile(
    source: Any,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    target: str | os.PathLike[str] = "tpu-v6e",
    matmul_precision: str = "default",
    set: Settings | None = None,
    flags: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    topology: str | int | None = None,
    auto_shard: bool = False,
) -> Program:
    """Compiles a module or a jitted JAX function with example `args`, an export, a path, or text.

    `target` is a preset or a target file, and `set` changes its settings. `shapes` gives inputs
    with dynamic dimensions their shapes, by name. `topology` is a pod, as "2x4" or a count of
    chips, over which `auto_shard` shares out the model. `flags` are further arguments for tpuc.
    """
    options = [f"--target={os.fspath(target)}", f"--matmul-precision={matmul_precision}"]
    options += [f"--set={setting}" for setting in spell_settings(set)]
    options += [] if topology is None else [f"--topology={topology}"]
    options += ["--auto-shard"] if auto_shard else []
    if is_jax_function(source):
        source = export_function(source, args, kwargs, os.fspath(target))
    with temporary_folder() as folder:
        model, weights = _stage(source, args, kwargs, shapes or {}, folder)
        output = folder / "model.tpux"
        if weights:
            options.append(f"--weights={weights}")
        else:
            options += [f"--shape={n}={'x'.join(map(str, s))}" for n, s in (shapes or {}).items()]
        printed = run_tpuc([*options, *flags, "-o", str(output), "--", str(model)], folder)
        return Program(
            load_native(output),
            from_torch=weights is not None,
            from_jax=_is_from_jax(source),
            sharding=printed,
        )


def _is_from_jax(source: Any) -> bool:
    return isinstance(source, bytes | bytearray) or hasattr(source, "mlir_module_serialized")


def _stage(
    source: Any,
    args: Sequence[Any] | None,
    kwargs: Mapping[str, Any] | None,
    shapes: Mapping[str, Sequence[int]],
    folder: Path,
) -> tuple[Path, Path | None]:
    """Returns a file that tpuc reads, and the file of its weights if it has one."""
    model = folder / _TEXT_NAME
    if _is_from_jax(source):
        source = stablehlo_of(source)
    if isinstance(source, str) and ("\n" in source or "func.func" in source):
        model.write_text(source, encoding="utf-8")
        return model, None
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix != ".pt2":
            return Path(source), None
    elif "torch" not in sys.modules:
        raise BadInput(
            f"cannot compile a {type(source).__name__}; give a torch.nn.Module, a jitted "
            "JAX function, an export of PyTorch or JAX, a path, or MLIR or HLO text"
        )

    from tpusim._torch.exporting import exported_program
    from tpusim._torch.importer import write_stablehlo
    from tpusim._torch.shapes import with_static_shapes

    weights = folder / "weights.safetensors"
    program = with_static_shapes(exported_program(source, args, kwargs), shapes)
    write_stablehlo(program, model, weights)
    return model, weights


@functools.cache
def digest_of(tool: Path) -> str:
    with tool.open("rb") as build:
        return hashlib.file_digest(build, "sha256").hexdigest()


def run_tpuc(arguments: list[str], folder: Path) -> str:
    """Returns what it printed."""
    done = run_tool([TPUC, *arguments])
    message = done.stderr.strip().removeprefix("tpuc: error: ")
    if done.returncode == 2:
        raise BadInput(message.replace(str(folder / _TEXT_NAME), "<text>"))
    if done.returncode != 0:
        raise Error(f"tpuc ended with status {done.returncode}\n{message}")
    for line in message.replace(str(folder / _TEXT_NAME), "<text>").splitlines():
        if line.startswith(_WARNING):
            warnings.warn(line.removeprefix(_WARNING), stacklevel=3)
    return done.stdout
