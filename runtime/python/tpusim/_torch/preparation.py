"""Brings an exported program into the form that the importer lowers."""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.fx.node import map_arg
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

from tpusim._errors import BadInput, first_line
from tpusim._torch import complex_numbers, numbers
from tpusim._torch.arguments import objection_to_types, suspicion_of
from tpusim._torch.control_flow import ControlFlow
from tpusim._torch.decompositions import decompositions, functional_form, is_decomposing
from tpusim._torch.expert_loops import with_grouped_products
from tpusim._torch.exporting import write_to_a_constant
from tpusim._torch.graph import Unsupported
from tpusim._torch.lowering import LOWERINGS
from tpusim._torch.places import Place
from tpusim._torch.registry import add_optional_lowerings, is_written
from tpusim._torch.rewrites import REWRITES
from tpusim._torch.sharding import MARK
from tpusim._torch.writes import is_write, plain_writes

BY_STRIDES = (torch.ops.aten.as_strided.default, torch.ops.aten.as_strided_scatter.default)


def region_of(node: Node) -> tuple[GraphModule, Sequence[Any]] | None:
    """The graph and arguments of a `torch.no_grad` or disabled `torch.autocast` block."""
    name = getattr(node.target, "__name__", "")
    if name == "wrap_with_set_grad_enabled":
        holder, *arguments = node.args[1:]
    elif name == "wrap_with_autocast" and not node.args[2]:
        holder, *arguments = node.args[4:]
    else:
        return None
    assert isinstance(holder, Node)
    return getattr(node.graph.owning_module, str(holder.target)), arguments


def _calls_of(program: ExportedProgram) -> Iterator[Node]:
    """With those in the bodies of loops, branches and blocks."""
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def _is_lowerable(node: Node) -> bool:
    op = node.target
    if region_of(node) or ControlFlow.handles(op):
        return True
    if op is not operator.getitem and involves_complex(node):
        return complex_numbers.can_lower(op)
    return op in (operator.getitem, MARK) or op in LOWERINGS or op in numbers.OPERATORS


def involves_complex(node: Node) -> bool:
    examples = tree_leaves([n.meta.get("val") for n in (node, *node.all_input_nodes)])
    return any(isinstance(x, torch.Tensor) and x.is_complex() for x in examples)


def _is_beyond_complex_lowerings(node: Node) -> bool:
    return involves_complex(node) and not _is_lowerable(node)


def prepared(program: ExportedProgram) -> ExportedProgram:
    """Refuses what no decomposition mends, and decomposes the rest as far as is needed."""
    add_optional_lowerings()
    _check_mode(program)
    _check_layouts(program)
    if grouped := with_grouped_products(program):
        program = _traced_again(grouped)
    _check_shapes(program)
    # Decomposing hides what an operator cannot store in place or in its `out`.
    _check_types(filter(is_write, _calls_of(program)))
    _check_windows(filter(is_write, _calls_of(program)))
    decomposed = _decomposed(program)
    _check_types(_calls_of(decomposed))
    return decomposed


def _decomposed(program: ExportedProgram) -> ExportedProgram:
    """PyTorch rewrites in-place operators, and those that we lack, in terms of others.

    It also takes apart the weights that wrap other tensors, as torchao's quantized ones do.
    """
    has_wrappers = any(map(is_traceable_wrapper_subclass, program.state_dict.values()))
    if has_wrappers:
        return _traced_again(program)
    plain = {write for write in plain_writes(program) if not involves_complex(write)}
    is_ready = all(node in plain or _is_lowerable(node) for node in _calls_of(program))
    return program if is_ready else _traced_again(program)


def _traced_again(program: ExportedProgram) -> ExportedProgram:
    """With decompositions in place of the operators that have no lowering."""
    table = torch.export.default_decompositions()
    for op, decomposition in decompositions().items():
        is_better = op in REWRITES or op not in table
        if is_better and op not in BY_STRIDES:
            table[op] = _or_kept(decomposition)
    has_complex = any(map(involves_complex, _calls_of(program)))
    for known in (*LOWERINGS, *(complex_numbers.OPERATORS if has_complex else ())):
        # Functionalization must see through the operators that may return their input.
        if known in table and not any(result.alias_info for result in known._schema.returns):
            table.pop(known)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            decomposed: ExportedProgram = program.run_decompositions(table)
        except Exception as error:
            cause = first_line(error)
            if node := next(filter(_is_beyond_complex_lowerings, _calls_of(program)), None):
                cause = f"{Place.of(node)}: unsupported operator {node.target} on complex numbers"
            elif node := write_to_a_constant(program):
                cause = (
                    f"{Place.of(node)}: it writes to a tensor that is no buffer; register that "
                    "with register_buffer or, if it is one already, export with strict=True"
                )
            elif "expected compiled_fn to be GraphModule" in cause:
                cause = "it writes to a buffer or an input that shares its memory with another"
            raise BadInput(f"PyTorch cannot decompose the program: {cause}") from error
    return decomposed


def _or_kept(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """An operator that stays is refused later, by its own name."""

    def decompose(*args: Any, **kwargs: Any) -> Any:
        try:
            return decomposition(*args, **kwargs)
        except Unsupported:
            if is_decomposing():
                raise
            return NotImplemented

    return decompose


def _check_windows(writes: Iterator[Node]) -> None:
    """PyTorch decomposes a write through `unfold` rightly only if the windows tile the tensor."""
    for write in writes:
        view = write.kwargs.get("out") or next(iter(write.args), None)
        while isinstance(view, Node) and _is_alias(view):
            whole: Any = view.args[0]
            if view.target is torch.ops.aten.unfold.default:
                dim, size, step = cast("tuple[int, int, int]", view.args[1:])
                if step != size or (whole.meta["val"].shape or [1])[dim] % size:
                    raise BadInput(
                        f"{Place.of(write)}: an export cannot follow a write through unfold "
                        "whose windows overlap or leave gaps; write through indices instead"
                    )
            view = whole


def _is_alias(node: Node) -> bool:
    """Whether it may be a view of its first argument."""
    results = getattr(getattr(node.target, "_schema", None), "returns", ())
    return node.target is operator.getitem or any(result.alias_info for result in results)


def _check_layouts(program: ExportedProgram) -> None:
    for node in program.graph.nodes:
        if getattr(node.meta.get("val"), "layout", torch.strided) != torch.strided:
            raise BadInput(f"{Place.of(node)}: '{node.name}' is sparse; use .to_dense() first")


def _loses_out(op: Any, args: Any, kwargs: Any) -> bool:
    """A composite may write where export does not look. A reduction computes in `out`'s type."""
    functional, names = functional_form(op)
    if op._can_decompose() and functional not in LOWERINGS and functional not in decompositions():
        return True
    source, out = next(iter(args), None), kwargs.get(names[0])
    if torch.Tag.pointwise in op.tags or not isinstance(source, torch.Tensor):
        return False
    is_float = isinstance(out, torch.Tensor) and out.is_floating_point()
    return is_float and source.is_floating_point() and out.dtype != source.dtype


def _objection(op: Any, args: Any, kwargs: Any) -> Exception | None:
    """Export turns `out=` into a copy, which checks nothing, so stand-ins judge the whole call."""
    written = [a for a in op._schema.arguments if is_written(a)]
    if not any(argument.is_out for argument in written):
        return objection_to_types(op, args, kwargs)
    if not all(argument.is_out for argument in written) or _loses_out(op, args, kwargs):
        return NotImplementedError("export cannot follow this `out`; use the operator's result")
    suspicion = suspicion_of(op, args, kwargs)
    return suspicion.error if suspicion else objection_to_types(op, args, kwargs)


def _check_types(calls: Iterator[Node]) -> None:
    """Export traces with meta kernels, which take mixtures of types that no real one does."""
    for node in calls:
        examples = [source.meta.get("val") for source in node.all_input_nodes]
        is_static = all(
            isinstance(x, torch.Tensor)
            and all(type(n) is int for n in (*x.shape, *x.stride(), x.storage_offset()))
            for x in examples
        )
        if is_static and getattr(node.target, "namespace", "") == "aten":
            args, kwargs = map_arg((node.args, node.kwargs), lambda source: source.meta["val"])
            if error := _objection(node.target, args, kwargs):
                raise BadInput(
                    f"{Place.of(node)}: PyTorch rejects {node.target}: {first_line(error)}"
                )


def _check_mode(program: ExportedProgram) -> None:
    """A model in training mode is most likely a slip. The device is there for training."""
    for node in _calls_of(program):
        name, advice = getattr(node.target, "_opname", ""), "call model.eval() before exporting"
        if name.rstrip("_").endswith("dropout") and node.args[1] and node.args[2] is not False:
            raise BadInput(f"{Place.of(node)}: dropout is random in training mode; {advice}")
        if name == "batch_norm" and node.args[5] and node.args[3] is not None:
            raise BadInput(f"{Place.of(node)}: batch norm is in training mode; {advice}")


def _check_shapes(program: ExportedProgram) -> None:
    """Before decomposition, so that the error names an operator of the model's own."""
    for node in _calls_of(program):
        for example in tree_leaves(node.meta.get("val")):
            if isinstance(example, torch.Tensor) and not all(map(is_concrete_int, example.shape)):
                raise BadInput(
                    f"unsupported shapes that depend on data, such as {node.target} at "
                    f"{Place.of(node)}"
                )
