"""Finds the in-place operators that the importer can follow by itself.

PyTorch removes writes by tracing the whole model again, which takes about as long as exporting it.
A cache needs none of that, since its writes are *plain*: each changes a buffer or an input
directly, and no older view of that tensor is read afterwards. The tensor just gets a new value.
"""

from collections import Counter
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node

aten = torch.ops.aten
FUNCTIONAL_FORMS: dict[Any, Any] = {
    aten.add_.Tensor: aten.add.Tensor,
    aten.copy_.default: aten.copy.default,
    aten.index_copy_.default: aten.index_copy.default,
    aten.index_put_.default: aten.index_put.default,
}


def is_write(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def plain_writes(program: ExportedProgram) -> dict[Node, Node]:
    """For each write, and each other call that returns a written tensor itself, the placeholder
    of that tensor. It is empty unless all writes are plain."""
    writes = [node for node in program.graph.nodes if node.target in FUNCTIONAL_FORMS]
    if not writes:
        return {}
    written = {_unconverted(write.all_input_nodes[0]) for write in writes}
    wholes = {node: node for node in _unshared_inputs(program) if node in written}
    versions: Counter[Node] = Counter()
    # The placeholders that a value may be a view of, each with its number of writes at that time.
    views: dict[Node, set[tuple[Node, int]]] = {}
    for node in program.graph.nodes:
        sources = node.all_input_nodes
        seen = {view for source in sources for view in views.get(source, ())}
        if any(version != versions[whole] for whole, version in seen):
            return {}
        if node.target in FUNCTIONAL_FORMS:
            if sources[0] not in wholes or not _computes_in_its_own_type(node):
                return {}
            wholes[node] = wholes[sources[0]]
            versions[wholes[node]] += 1
        elif _unconverted(node) in wholes:
            wholes[node] = wholes[_unconverted(node)]
        elif _may_return_a_view(node):
            views[node] = seen | {(wholes[x], versions[wholes[x]]) for x in sources if x in wholes}
    return {node: whole for node, whole in wholes.items() if node is not whole}


def _unconverted(node: Node) -> Node:
    """Sees through any `x.to(...)` that returns `x`."""
    while node.target is aten.to.dtype_layout and set(node.kwargs) <= {"dtype", "layout", "device"}:
        source = node.all_input_nodes[0]
        before, after = source.meta["val"], node.meta["val"]
        if (before.dtype, before.device) != (after.dtype, after.device):
            break
        node = source
    return node


def _unshared_inputs(program: ExportedProgram) -> list[Node]:
    """The buffers and the user's tensors that have a storage to themselves."""
    stored = program.state_dict | program.constants
    nodes = program.graph.find_nodes(op="placeholder")
    specs = dict(zip(nodes, program.graph_signature.input_specs, strict=True))
    storages = {
        node: tensor.untyped_storage()._cdata
        for node, spec in specs.items()
        if isinstance(tensor := stored.get(spec.target or "", node.meta.get("val")), torch.Tensor)
    }
    sharers = Counter(storages.values())
    return [
        node
        for node, storage in storages.items()
        if sharers[storage] == 1 and specs[node].kind in (InputKind.BUFFER, InputKind.USER_INPUT)
    ]


def _computes_in_its_own_type(write: Node) -> bool:
    """A sum of two types is computed in the wider one, and rounded only when it is stored."""
    types = {getattr(source.meta.get("val"), "dtype", None) for source in write.all_input_nodes}
    return write.target is not aten.add_.Tensor or len(types) == 1


def _may_return_a_view(node: Node) -> bool:
    """A composite, such as dropout, may return its argument without declaring so."""
    op = node.target
    if not isinstance(op, torch._ops.OpOverload):
        return True
    is_declared = any(result.alias_info for result in op._schema.returns)
    return is_declared or op._can_decompose() or op._opname.startswith("_unsafe")
