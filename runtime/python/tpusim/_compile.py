"""Runs tpuc as a child, which keeps MLIR out of this process."""

import functools
import hashlib
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from tpusim import _cache
from tpusim._buffers import Settings, spell_settings
from tpusim._children import run_tool, temporary_folder
from tpusim._errors import BadInput, Error
from tpusim._jax import export_function, is_jax_function
from tpusim._program import Program, load_native
from tpusim._staging import stage_jax_export, stage_jax_function, stage_torch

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
    schedule: str | None = None,
) -> Program:
    """Compiles a module or a jitted JAX function with example `args`, an export, a path, or text.

    `target` is a preset or a target file, and `set` changes its settings. `shapes` gives inputs
    with dynamic dimensions their shapes, by name. `topology` is a pod, as "2x4" or a count of
    chips, over which `auto_shard` shares out the model. `schedule` is "best" for our fastest code,
    which is the default except for a dump from a TPU, or "xla" for what a real chip would get.
    `flags` are further arguments for tpuc.
    """
    options = [f"--target={os.fspath(target)}", f"--matmul-precision={matmul_precision}"]
    options += [f"--set={setting}" for setting in spell_settings(set)]
    options += [] if topology is None else [f"--topology={topology}"]
    options += ["--auto-shard"] if auto_shard else []
    options += [] if schedule is None else [f"--schedule={schedule}"]
    _check_examples(source, args, kwargs)
    if isinstance(flags, str) or any(flag.split("=")[0] == "--emit" for flag in flags):
        raise BadInput("flags must be a list, without --emit; use --print-ir-after to see the IR")
    with temporary_folder() as folder:
        model, output = folder / _TEXT_NAME, folder / "model.tpux"
        from_torch = _is_from_torch(source)
        if from_torch:
            stage_torch(source, args, kwargs, shapes or {}, model)
        else:
            model = _stage(source, args, kwargs, os.fspath(target), spell_settings(set), model)
            options += [f"--shape={n}={'x'.join(map(str, s))}" for n, s in (shapes or {}).items()]
        options += ["--staged"] if model.parent == folder else []
        printed = run_tpuc([*options, *flags, "-o", str(output), "--", str(model)], folder)
        if "--report" in flags or "--explain" in flags:
            print(printed, end="")
        return Program(load_native(output), from_torch=from_torch, sharding=printed)


def compile_cached(text: str, target_file: str, flags: Sequence[str]) -> Program:
    """Compiles StableHLO for the target with that file's text, unless the cache has the result."""
    cache = _cache.current
    identity = repr((text, target_file, flags, digest_of(TPUC))) if cache else ""
    key = hashlib.sha256(identity.encode()).hexdigest()
    with temporary_folder() as folder:
        model, target, output = (folder / n for n in (_TEXT_NAME, "target.toml", "model.tpux"))
        if stored := cache and cache.read(key):
            output.write_bytes(stored)
        else:
            model.write_text(text, encoding="utf-8")
            target.write_text(target_file, encoding="utf-8")
            run_tpuc([f"--target={target}", *flags, "-o", str(output), "--", str(model)], folder)
            if cache:
                cache.write(key, output.read_bytes())
        return Program(load_native(output))


def _is_text(source: Any) -> bool:
    return isinstance(source, str) and ("\n" in source or "func.func" in source)


def _is_module(source: Any) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)


def _is_from_torch(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return not _is_text(source) and Path(source).suffix == ".pt2"
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.nn.Module | torch.export.ExportedProgram)


def _is_jax_export(source: Any) -> bool:
    return isinstance(source, bytes | bytearray) or hasattr(source, "mlir_module_serialized")


def _check_examples(source: Any, args: object, kwargs: object) -> None:
    if is_jax_function(source) or _is_module(source):
        return
    if not (
        isinstance(source, str | os.PathLike) or _is_from_torch(source) or _is_jax_export(source)
    ):
        raise BadInput(
            f"cannot compile a {type(source).__name__}; give a torch.nn.Module, a jitted "
            "JAX function, an export of PyTorch or JAX, a path, or MLIR or HLO text"
        )
    if args is not None or kwargs is not None:
        raise BadInput(
            "args and kwargs are only for a module or a jitted function; an export, a file or "
            "text has its own inputs, whose dynamic dimensions `shapes` binds"
        )


def _stage(
    source: Any,
    args: Sequence[Any] | None,
    kwargs: Mapping[str, Any] | None,
    target: str,
    settings: Sequence[str],
    text: Path,
) -> Path:
    """Returns the file for tpuc, which is `text` unless `source` is a path."""
    if is_jax_function(source):
        args = (args,) if hasattr(args, "shape") else args
        exported = export_function(source, args, kwargs, target, settings)
        stage_jax_function(source, exported, args or (), kwargs or {}, text)
    elif _is_jax_export(source):
        stage_jax_export(source, text)
    elif _is_text(source):
        text.write_text(source, encoding="utf-8")
    else:
        return Path(source)
    return text


@functools.cache
def digest_of(tool: Path) -> str:
    with tool.open("rb") as build:
        return hashlib.file_digest(build, "sha256").hexdigest()


def run_tpuc(arguments: list[str], folder: Path) -> str:
    return output_of(run_tool([TPUC, *arguments]), folder)


def output_of(done: CompletedProcess[str], folder: Path) -> str:
    """Returns tpuc's standard output, and passes on its standard error."""
    message = done.stderr.strip().removeprefix("tpuc: error: ")
    if done.returncode == 2:
        raise BadInput(message.replace(str(folder / _TEXT_NAME), "<text>"))
    if done.returncode != 0:
        raise Error(f"tpuc ended with status {done.returncode}\n{message}")
    for line in message.replace(str(folder / _TEXT_NAME), "<text>").splitlines():
        if line.startswith(_WARNING):
            warnings.warn(line.removeprefix(_WARNING), stacklevel=4)
        else:
            print(line, file=sys.stderr)
    return done.stdout
