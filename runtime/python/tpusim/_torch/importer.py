"""Walks an exported graph, and writes its StableHLO and its weights."""

import operator
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, OutputSpec
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from tpusim._errors import BadInput
from tpusim._signature import constant
from tpusim._torch import complex_numbers, numbers
from tpusim._torch.control_flow import ControlFlow
from tpusim._torch.graph import Graph, Unsupported, Value, quoted, tensor_type
from tpusim._torch.lowering import LOWERINGS, lower
from tpusim._torch.places import Place
from tpusim._torch.preparation import BY_STRIDES, involves_complex, prepared, region_of
from tpusim._torch.sharding import MARK, attribute_of, constrained, declare_meshes, sharding_of
from tpusim._torch.strides import Layout, read_strided, write_strided
from tpusim._torch.writes import FUNCTIONAL_FORMS, plain_writes

_SEED_NAME = "random_seed"
# Odd, and with its bits well mixed: 2^64 over the golden ratio.
_SEED_STEP = 0x9E3779B97F4A7C15
_GRADIENTS = (OutputKind.GRADIENT_TO_PARAMETER, OutputKind.GRADIENT_TO_USER_INPUT)


class Imported(NamedTuple):
    user_inputs: list[Any]
    """For each leaf of the model's arguments, its number among the function's, or its constant."""
    weight_aliases: dict[str, str]
    """The names of weights that no argument has, with that of the one they are tied to, or ""."""


def write_stablehlo(program: ExportedProgram, text: Path, weights: Path) -> Imported:
    importer = _Importer(prepared(program), _shardings_of(program))
    body = importer.run()
    text.write_text(body + declare_meshes(body), encoding="utf-8")
    safetensors.torch.save_file(importer.weights, weights)
    return Imported(importer.user_inputs, importer.weight_aliases())


def _shardings_of(program: ExportedProgram) -> dict[str, str]:
    """The marks on weights and on example inputs, by name."""
    inputs = [s for s in program.graph_signature.input_specs if s.kind == InputKind.USER_INPUT]
    examples = zip(inputs, tree_leaves(program.example_inputs), strict=False)
    tensors = program.state_dict | program.constants | {s.arg.name: x for s, x in examples}
    return {name: mark for name, x in tensors.items() if (mark := sharding_of(x))}


def _backward_pass_of(program: ExportedProgram) -> set[Node]:
    """The nodes that only gradients need."""
    specs, nodes = program.graph_signature.output_specs, program.graph.nodes
    if not any(spec.kind in _GRADIENTS for spec in specs):
        return set()
    outputs = zip(specs, tree_leaves(program.graph.output_node().args), strict=True)
    forward = {node for spec, node in outputs if spec.kind not in _GRADIENTS}
    for node in reversed(nodes):
        forward.update(node.all_input_nodes if node in forward else ())
    return set(nodes) - forward


class _Importer:
    def __init__(self, program: ExportedProgram, shardings: dict[str, str]) -> None:
        self._shardings = shardings
        self.weights: dict[str, torch.Tensor] = {}
        self.user_inputs: list[Any] = []
        self._program = program
        self._tensors = program.state_dict | program.constants
        self._graph = Graph(self._next_seed)
        self._seed: Value | None = None
        self._draws = 0
        self._control_flow = ControlFlow(self._graph, self._lower_graph)
        self._arguments: list[Value] = []
        self._marks: dict[Value, set[str]] = {}
        self._stored: dict[tuple[Any, ...], tuple[str, Value]] = {}
        self._locations: dict[Place, str] = {}
        self._writes = plain_writes(program)
        self._backward = _backward_pass_of(program)
        # For each placeholder that has been written, the nodes that stand for it, and its value.
        self._aliases: dict[Node, list[Node]] = {}
        self._new_values: dict[Node, Value] = {}

    def run(self) -> str:
        signature = self._program.graph_signature
        nodes = self._program.graph.find_nodes(op="placeholder")
        inputs = [self._declare(*pair) for pair in zip(signature.input_specs, nodes, strict=True)]
        outputs = self._lower_graph(self._program.graph_module, inputs)
        pairs = [p for p in zip(signature.output_specs, outputs, strict=True) if p[1] is not None]
        pairs += [
            (_mutation_of(spec), self._new_values[node])
            for spec, node in zip(signature.input_specs, nodes, strict=True)
            if node in self._new_values
        ]

        mutated = {spec.target for spec, _ in pairs if spec.kind not in _GRADIENTS}
        for spec, value in zip(signature.input_specs, inputs, strict=True):
            if (spec.target or spec.arg.name) in mutated and isinstance(value, Value):
                self._marks[value].add("tpu.donated")

        # What the model writes to its inputs or buffers, and gradients, follow its own results.
        pairs.sort(key=lambda pair: pair[0].target is not None)
        results = [numbers.as_value(self._graph, value) for _, value in pairs]

        arguments = (
            f"{a.name}: {a.type} {{{', '.join(sorted(self._marks[a]))}}}" for a in self._arguments
        )
        types = ", ".join(result.type for result in results)
        declared = ", ".join(
            f"{result.type} {{tpu.name = {quoted(_name_of_result(spec))}}}"
            if spec.target
            else result.type
            for result, (spec, _) in zip(results, pairs, strict=True)
        )
        returned = f"{', '.join(result.name for result in results)} : {types}" if results else ""
        return "\n".join([
            *(f"{alias} = loc({place.mlir()})" for place, alias in self._locations.items()),
            f"func.func @main({', '.join(arguments)}) -> ({declared}) {{",
            *self._graph.lines,
            f"return {returned}\n}}\n",
        ])  # fmt: skip

    def weight_aliases(self) -> dict[str, str]:
        names = {memory: name for memory, (name, _) in self._stored.items()}
        tensors = {n: x for n, x in self._tensors.items() if isinstance(x, torch.Tensor)}
        holders = {name: names.get(_memory_of(tensor), "") for name, tensor in tensors.items()}
        return {name: holder for name, holder in holders.items() if holder != name}

    def _next_seed(self) -> Value:
        """A weight, so that a run can be given another."""
        if self._seed is None:
            taken = (*self._tensors, *self._program.graph_signature.user_inputs)
            name = f"{_SEED_NAME}_" if _SEED_NAME in taken else _SEED_NAME
            self.weights[name] = torch.zeros((), dtype=torch.int64, device="cpu")
            self._seed = self._add_argument(name, self.weights[name], "tpu.weight")
        self._draws += 1
        return self._seed + self._draws * _SEED_STEP

    def _declare(self, spec: Any, node: Node) -> Any:
        example = node.meta.get("val")
        if spec.kind == InputKind.USER_INPUT:
            if not isinstance(example, torch.Tensor):
                self.user_inputs.append(constant(spec.arg.value))
                return spec.arg.value
            self.user_inputs.append(len(self._arguments))
            return self._add_argument(node.name, example)
        if not node.users:
            return None
        tensor = self._tensors.get(spec.target)
        if not isinstance(tensor, torch.Tensor):
            raise BadInput(f"unsupported input '{node.name}' of kind {spec.kind.name}")

        # Tied weights are stored once.
        key = _memory_of(tensor)
        if key not in self._stored:
            taken = self._program.graph_signature.user_inputs
            is_taken = spec.target in taken or re.fullmatch(r"out\d+", spec.target)
            name = f"{spec.target}_" if is_taken else spec.target
            self._stored[key] = name, self._add_argument(name, tensor, "tpu.weight")
            if not tensor.is_meta and not isinstance(tensor, FakeTensor):
                self.weights[name] = _compact(tensor)
        return self._stored[key][1]

    def _add_argument(self, name: str, example: Any, *marks: str) -> Value:
        try:
            tensor_type(example.shape, example.dtype)
        except Unsupported as error:
            raise BadInput(f"'{name}': {error}") from None
        number = len(self._arguments)
        argument = Value(self._graph, f"%arg{number}", tuple(example.shape), example.dtype)
        self._arguments.append(argument)
        self._marks[argument] = {f"tpu.name = {quoted(name)}", *marks}
        if sharding := self._shardings.get(name):
            self._marks[argument].add(f"sdy.sharding = {attribute_of(sharding)}")
        return argument

    def _lower_graph(self, module: GraphModule, inputs: Sequence[Any]) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.nodes:
            if node.op == "get_attr":
                values[node] = operator.attrgetter(str(node.target))(module)
            elif node.op == "call_function":
                place = Place.of(node, is_backward=node in self._backward)
                alias = self._locations.setdefault(place, f"#loc{len(self._locations)}")
                self._graph.location = alias
                try:
                    values[node] = self._lower_call(node, values)
                except Unsupported as error:
                    raise BadInput(f"{place}: {error}") from None
                if written := self._writes.get(node):
                    aliases = self._aliases.setdefault(written, [written])
                    values |= dict.fromkeys(aliases, values[node])
                    aliases.append(node)
                    self._new_values[written] = values[node]
        return map_arg(module.graph.output_node().args[0], values.__getitem__)

    def _lower_call(self, node: Node, values: dict[Node, Any]) -> Any:
        if region := region_of(node):
            return self._lower_graph(region[0], map_arg(region[1], values.__getitem__))
        if node.target is MARK:
            marked, sharding = node.args
            assert isinstance(marked, Node)
            values[marked] = constrained(values[marked], str(sharding))
            return None
        if node.target is operator.getitem:
            source, index = node.args
            assert isinstance(source, Node)
            if values[source][index] is None and node.users:
                raise Unsupported(f"unsupported result {index} of {source.target}")
            return values[source][index]
        args: Sequence[Any]
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        op = node.target
        op = FUNCTIONAL_FORMS.get(op, op) if node in self._writes else op
        if ControlFlow.handles(op):
            return self._control_flow.lower(op, args, kwargs)
        if op in numbers.OPERATORS:
            return numbers.lower_on_numbers(self._graph, node, args)
        is_complex = involves_complex(node)
        if op not in LOWERINGS and op not in BY_STRIDES and not is_complex:
            raise Unsupported(f"unsupported operator {op}")
        if any(numbers.is_number(n) and isinstance(values[n], Value) for n in node.all_input_nodes):
            op, args = numbers.with_numbers(op, args)
        if op in BY_STRIDES:
            return _lower_strided(node, args, kwargs)

        expected = node.meta.get("val")
        examples: Sequence[Any] = expected if isinstance(expected, list | tuple) else [expected]
        lowering = complex_numbers.lower_complex if is_complex else lower
        results = lowering(self._graph, op, args, kwargs, examples)
        return results if examples is expected else results[0]


def _mutation_of(spec: Any) -> OutputSpec:
    is_buffer = spec.kind == InputKind.BUFFER
    kind = OutputKind.BUFFER_MUTATION if is_buffer else OutputKind.USER_INPUT_MUTATION
    return OutputSpec(kind, spec.arg, spec.target or spec.arg.name)


def _name_of_result(spec: Any) -> str:
    return f"{spec.target}.{'grad' if spec.kind in _GRADIENTS else 'new'}"


def _memory_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    """Equal for weights that are tied."""
    layout = (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype)
    return tensor.untyped_storage()._cdata, layout


def _lower_strided(node: Node, args: Any, kwargs: Any) -> Value:
    """These count in the memory of `x`, whose layout only its example knows."""
    assert isinstance(node.args[0], Node)
    own = Layout.of(node.args[0].meta["val"])
    x: Value = args[0]
    rest: Any = (*args[1:], kwargs.get("storage_offset"))
    *written, shape, strides, offset = rest[: 3 + isinstance(rest[0], Value)]
    layout = Layout(tuple(shape), tuple(strides), 0 if offset is None else offset - own.offset)
    if 0 in layout.shape:
        return x if written else x.graph.full(shape, 0, x.dtype)
    order = own.dense_order()
    if order is None or layout.offset < 0 or layout.offset + layout.span() > own.span():
        raise Unsupported(f"{node.target} may reach beyond its tensor; call .contiguous() first")
    if not written:
        return read_strided(x.permute(order), layout)
    return read_strided(write_strided(x.permute(order), layout, written[0]), own._replace(offset=0))


def _compact(tensor: torch.Tensor) -> torch.Tensor:
    """safetensors refuses tensors that share memory, or that are not contiguous."""
    tensor = tensor.detach().cpu().resolve_conj()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    is_whole = tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes()
    return tensor if is_whole else tensor.clone(memory_format=torch.contiguous_format)
