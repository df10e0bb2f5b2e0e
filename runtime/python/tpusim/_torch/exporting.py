"""Gets an ExportedProgram from whatever the user has."""

import contextlib
import importlib
import logging
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from tpusim._errors import BadInput, first_line

_OUTPUT_MODULE = re.compile(r'"type\\*": \\*"(transformers(?:\.\w+)+)\.\w+\\*"')


def exported_program(
    source: Any, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None
) -> ExportedProgram:
    if isinstance(source, ExportedProgram):
        return source
    if isinstance(source, str | os.PathLike):
        return load_archive(Path(source))
    return _export(source, *example_inputs(source, args, kwargs))


def example_inputs(
    module: Any, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not isinstance(module, torch.nn.Module):
        raise BadInput(f"expected a torch.nn.Module, not a {type(module).__name__}")
    if args is None and kwargs is None:
        raise BadInput("a module needs example inputs, as in args=(x,)")
    # A lone tensor or a tokenizer's batch is a likely slip for a tuple.
    if isinstance(args, Mapping):
        return (), {**args, **(kwargs or {})}
    return (args,) if isinstance(args, torch.Tensor) else tuple(args or ()), dict(kwargs or {})


def _export(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ExportedProgram:
    try:
        with without_cache(module):
            program = torch.export.export(module, args, kwargs)
            if not mutates_constants(program):
                return program
            with torch.no_grad():
                return torch.export.export(module, args, kwargs, strict=True)
    except Exception as error:
        cause = first_line(error)
        if "cache_utils" in cause:
            cause = "it returns a key-value cache; call the model with use_cache=False"
        raise BadInput(f"torch.export failed on {type(module).__name__}: {cause}") from error


def mutates_constants(program: ExportedProgram) -> bool:
    """Only strict export sees that a tensor behind a plain object, like a cache, is a buffer."""
    constants = program.graph_signature.inputs_to_lifted_tensor_constants
    return any(
        user.args[0] is node and getattr(getattr(user.target, "_schema", None), "is_mutable", False)
        for node in program.graph.find_nodes(op="placeholder")
        if node.name in constants
        for user in node.users
        if user.args
    )


@contextlib.contextmanager
def without_cache(module: torch.nn.Module) -> Iterator[None]:
    """Hugging Face decoders return a cache object by default, which cannot be exported."""
    candidates: list[Any] = [getattr(part, "config", None) for part in module.modules()]
    configs = [config for config in candidates if getattr(config, "use_cache", None) is True]
    for config in configs:
        config.use_cache = False
    try:
        yield
    finally:
        for config in configs:
            config.use_cache = True


def load_archive(path: Path) -> ExportedProgram:
    try:
        _register_output_classes(path)
        with _silenced("torch.export"):
            return torch.export.load(path)
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(
            f"{path}: cannot load it as a file from torch.export.save: {first_line(error)}"
        ) from error


def _register_output_classes(path: Path) -> None:
    """An archive that returns a Hugging Face ModelOutput loads only once its class exists."""
    with zipfile.ZipFile(path) as archive:
        graphs = [n for n in archive.namelist() if "/models/" in n and n.endswith(".json")]
        text = "".join(archive.read(name).decode(errors="replace") for name in graphs)
    for name in sorted(set(_OUTPUT_MODULE.findall(text))):
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise BadInput(
                f"{path}: the model returns a class of {name}; "
                "install transformers, or export it with return_dict=False"
            ) from error


@contextlib.contextmanager
def _silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
