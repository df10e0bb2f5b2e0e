"""Decides which buffers a launch may overwrite.

A tensor that was written to no longer needs what it held before. But another tensor may share that
buffer, as after `b.copy_(a)`, and so may a recorded call that this launch does not run.
"""

import itertools
from collections.abc import Collection, Sequence

import torch

from tpusim._device import functions
from tpusim._device.graphs import calls_for
from tpusim._device.nodes import Memory, Node, RecordedCall
from tpusim._native import Buffer
from tpusim._torch.strides import Layout

# Below the serials of all other calls, since these slices come before the calls that read them.
_slice_serials = itertools.count(-1, -1)


def prepare_donations(
    memories: Collection[Memory], outputs: Sequence[Node], later: Sequence[Node]
) -> list[Node]:
    """Returns the nodes that the launch of `outputs`, which computes `memories`, may overwrite.

    `later` are nodes that no tensor holds, but that a later launch will compute.
    A launch cannot take a donated buffer a second time, so its reads of parts of such a buffer are
    turned into slices of the whole.
    """
    donors = {n.origin: n for m in memories if (n := m.overwritten) and n.is_whole_buffer()}
    if not donors:
        return []
    for buffer in _buffers_needed_after(set(memories), later):
        donors.pop(buffer, None)
    for call in calls_for(outputs):
        for node in call.operands:
            if not isinstance(node, Node) or not isinstance(node.origin, Buffer):
                continue
            whole = donors.get(node.origin)
            if whole and node.spec.dtype != whole.spec.dtype:
                del donors[node.origin]
            elif whole and not node.is_whole_buffer():
                _turn_into_slice(node, whole, call)
    return list(donors.values())


def _buffers_needed_after(computed: Collection[Memory], later: Sequence[Node]) -> set[Buffer]:
    needed = list(later)
    for memory in Memory.live:
        if memory not in computed:
            needed += memory.nodes()
        elif memory.node and isinstance(memory.node.origin, Buffer):
            needed.append(memory.node)
    operands = (x for call in calls_for(needed) for x in call.operands if isinstance(x, Node))
    return {node.origin for node in (*needed, *operands) if isinstance(node.origin, Buffer)}


def _turn_into_slice(part: Node, whole: Node, user: RecordedCall) -> None:
    shape, dtype = part.spec
    layout = Layout(shape, torch.empty(shape, device="meta").stride(), part.index // dtype.itemsize)
    function = functions.reading(whole.spec, layout, dtype)
    part.origin = user._replace(serial=next(_slice_serials), function=function, operands=[whole])
    part.index = 0
