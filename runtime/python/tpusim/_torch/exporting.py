"""Gets an ExportedProgram from whatever the user has."""

import contextlib
import itertools
import os
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx import traceback as fx_traceback
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from tpusim._errors import BadInput, first_line
from tpusim._torch.archives import load_archive
from tpusim._torch.places import is_library
from tpusim._torch.writes import is_write


def exported_program(
    source: Any, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None
) -> ExportedProgram:
    if isinstance(source, ExportedProgram):
        return source
    if isinstance(source, str | os.PathLike):
        return load_archive(Path(source))
    return _export(source, *example_inputs(source, args, kwargs))


def parameter_names(program: ExportedProgram) -> list[str]:
    """Of the arguments that were exported by position."""
    call = program.module_call_graph[0].signature
    names = (call.forward_arg_names if call else None) or []
    return names[: len(program.call_spec.in_spec.children()[0].children())]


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


def _all_different(*examples: Any) -> Any:
    """Export takes one tensor that is given twice for one input, and ignores the other."""
    seen: set[int] = set()

    def own(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in seen:
            seen.add(id(tensor))
            return tensor
        twin = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        vars(twin).update(vars(tensor))
        return twin

    return tree_map_only(torch.Tensor, own, examples)


def _export(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ExportedProgram:
    args, kwargs = _all_different(args, kwargs)
    try:
        with without_cache(module), contextlib.redirect_stderr(_WithoutGraphs(sys.stderr)):
            with _RefusingDataAssignments(), fx_traceback.preserve_node_meta(), _RecordingHelpers():
                program = torch.export.export(module, args, kwargs)
            if not write_to_a_constant(program):
                return program
            with torch.no_grad():
                return torch.export.export(module, args, kwargs, strict=True)
    except Exception as error:
        raise BadInput(
            f"torch.export failed on {type(module).__name__}: {_cause_of(error)}"
        ) from error


class _WithoutGraphs:
    """A stream that drops the graph which export prints, as far as it got, when it fails."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> Any:
        return 0 if hasattr(sys.exception(), "partial_fx_graph") else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _cause_of(error: Exception) -> str:
    """With the innermost line of the model's own code, if the error passed through one."""
    cause = first_line(error)
    if cause.endswith(":"):  # What a loop or a branch cannot do is on the next line.
        cause = " ".join([line.strip() for line in str(error).splitlines() if line.strip()][:2])
    if "cache_utils" in cause:
        return "it returns a key-value cache; call the model with use_cache=False"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not is_library(frame.filename)]
    if isinstance(error, GuardOnDataDependentSymNode):
        cause = (
            "its Python control flow depends on data; use torch.cond or torch.while_loop, or "
            "grouped_mm for a loop over experts, or run the model on the PyTorch device"
        )
    elif own and own[-1] is frames[-1]:
        cause = f"the model itself raises {type(error).__name__}: {cause}"
    return f"{own[-1].filename}:{own[-1].lineno}: `{own[-1].line}`: {cause}" if own else cause


def write_to_a_constant(program: ExportedProgram) -> Node | None:
    """Only strict export sees that a tensor behind a plain object, like a cache, is a buffer."""
    constants = program.graph_signature.inputs_to_lifted_tensor_constants
    writes = (
        user
        for node in program.graph.find_nodes(op="placeholder")
        if node.name in constants
        for user in node.users
        if is_write(user) and user.args and user.args[0] is node
    )
    return next(writes, None)


class _RefusingDataAssignments(TorchFunctionMode):
    """Export would drop a model's `x.data = y` without a word."""

    def __torch_function__(
        self, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__self__", None) is torch.Tensor.data and len(args) == 2:
            raise BadInput("an export cannot follow an assignment to .data; use copy_ instead")
        return function(*args, **(kwargs or {}))


class _RecordingHelpers(TorchFunctionMode):
    """Export records only the lines of methods named `forward`, and not of what those call."""

    def __torch_function__(
        self, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        # Dynamo traces the bodies of loops and branches, and gives them their lines.
        if torch.compiler.is_dynamo_compiling() or "stack_trace" in fx_traceback.get_current_meta():
            return function(*args, **(kwargs or {}))
        frames = itertools.takewhile(
            lambda entry: entry[0].f_code is not _export.__code__,
            traceback.walk_stack(sys._getframe()),
        )
        stack = [
            f'File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}\n'
            for frame, line in frames
            if not is_library(frame.f_code.co_filename)
        ]
        fx_traceback.set_stack_trace(stack[::-1])
        try:
            return function(*args, **(kwargs or {}))
        finally:
            fx_traceback.set_stack_trace([])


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
