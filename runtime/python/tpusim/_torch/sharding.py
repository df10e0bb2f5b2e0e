"""Meshes and sharding annotations, with the meaning that PyTorch/XLA gives them."""

import math
import re
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tpusim._errors import BadInput
from tpusim._torch.graph import Value

Axis = int | str
PartitionSpec = Sequence[Axis | Sequence[Axis] | None]

_ATTRIBUTE = "_tpusim_sharding"
_MESH_NAME = re.compile(r"#sdy\.sharding<@mesh_([\dx]+),")


def _as_chip_axes(ids: Any) -> tuple[list[int], list[list[int]]]:
    """Finds the reshape and transpose of 0, 1, 2, ... that gives an array of chips.

    Returns the shape to reshape to, and for each axis of `ids`, the axes of that shape which it
    is made of. Each of those is a stretch along which the ids rise by equal steps.
    """
    if (ids.ravel() == np.arange(ids.size)).all():
        return list(ids.shape), [[axis] for axis in range(ids.ndim)]
    sizes: dict[int, int] = {}
    steps_of_axes = []
    for axis, extent in enumerate(ids.shape):
        line = np.moveaxis(ids, axis, 0).reshape(extent, -1)[:, 0]
        steps: list[int] = []
        while len(line) > 1:
            step = int(line[1])
            sizes[step] = next((i for i in range(2, len(line)) if line[i] != i * step), len(line))
            line, steps = line[:: sizes[step]], [step, *steps]
        steps_of_axes.append(steps)
    by_step = sorted(sizes, reverse=True)
    shape = [sizes[step] for step in by_step]
    axes = [[by_step.index(step) for step in steps] for steps in steps_of_axes]
    order = [axis for some in axes for axis in some]
    if math.prod(shape) != ids.size or not np.array_equal(
        np.arange(ids.size).reshape(shape).transpose(order).ravel(), ids.ravel()
    ):
        raise BadInput(
            f"unsupported order of devices {ids.ravel().tolist()} in a mesh, which no reshape and "
            f"transpose of range({ids.size}) gives"
        )
    return shape, axes


class Mesh:
    """Chips in an array of `mesh_shape`, whose axes may have names."""

    def __init__(
        self, device_ids: Any, mesh_shape: Sequence[int], axis_names: Sequence[str] | None = None
    ) -> None:
        self.device_ids = np.asarray(device_ids).ravel()
        self.mesh_shape = tuple(map(int, mesh_shape))
        self.axis_names = None if axis_names is None else tuple(axis_names)
        in_order = list(range(self.size()))
        if min(self.mesh_shape, default=0) < 1 or sorted(self.device_ids.tolist()) != in_order:
            raise BadInput(
                f"a mesh of shape {self.mesh_shape} needs the ids 0 to {self.size() - 1}, each once"
            )
        if axis_names is not None and not len(set(axis_names)) == len(axis_names) == len(
            mesh_shape
        ):
            raise BadInput(
                f"a mesh of shape {self.mesh_shape} needs a different name for each axis"
            )
        self._chips_shape, self._chips_axes = _as_chip_axes(self.get_logical_mesh())

    def size(self) -> int:
        return math.prod(self.mesh_shape)

    def shape(self) -> OrderedDict[Axis, int]:
        names: Sequence[Axis] = self.axis_names or range(len(self.mesh_shape))
        return OrderedDict(zip(names, self.mesh_shape, strict=True))

    def get_logical_mesh(self) -> Any:
        return self.device_ids.reshape(self.mesh_shape)

    def get_axis_name_idx(self, name: Axis) -> int:
        if self.axis_names and name in self.axis_names:
            return self.axis_names.index(name)
        if isinstance(name, int) and 0 <= name < len(self.mesh_shape):
            return name
        raise BadInput(f"the mesh has no axis {name!r}; it has {list(self.shape())}")

    def __repr__(self) -> str:
        return f"Mesh({dict(self.shape())})"


def _spell(mesh: Mesh, spec: PartitionSpec, rank: int) -> str:
    """As in `2x4 0 - 1`: the chips in row-major order, and then each dimension's axes of them."""
    if len(spec) != rank:
        raise BadInput(f"the partition spec {spec} needs an entry for each of {rank} dimensions")
    listed = [[] if e is None else [e] if isinstance(e, int | str) else e for e in spec]
    dims = [[mesh.get_axis_name_idx(name) for name in names] for names in listed]
    used = [axis for axes in dims for axis in axes]
    if len(set(used)) < len(used):
        raise BadInput(f"the partition spec {spec} names an axis twice")
    dims = [[own for axis in axes for own in mesh._chips_axes[axis]] for axes in dims]
    words = [",".join([str(axis) for axis in axes]) or "-" for axes in dims]
    return " ".join(["x".join([str(size) for size in mesh._chips_shape]), *words])


def permuted(sharding: str, order: Sequence[int]) -> str:
    mesh, *dims = sharding.split()
    return " ".join([mesh, *(dims[dim] for dim in order)])


def attribute_of(sharding: str) -> str:
    mesh, *dims = sharding.split()
    axes = (", ".join(f'"{axis}"' for axis in re.findall(r"\d+", dim)) for dim in dims)
    return f"#sdy.sharding<@mesh_{mesh}, [{', '.join(f'{{{some}}}' for some in axes)}]>"


def constrained(x: Value, sharding: str) -> Value:
    properties = f"sharding = {attribute_of(sharding)}"
    return x.graph.emit("sdy.sharding_constraint", [x], x.shape, x.dtype, properties)


def declare_meshes(text: str) -> str:
    """The meshes that the attributes in a module's text name."""
    lines = []
    for name in sorted(set(_MESH_NAME.findall(text))):
        axes = ", ".join(f'"{i}"={size}' for i, size in enumerate(name.split("x")))
        lines.append(f"sdy.mesh @mesh_{name} = <[{axes}]>\n")
    return "".join(lines)


def sharding_of(tensor: Any) -> str | None:
    """Of a tensor on the CPU or the meta device."""
    return getattr(tensor, _ATTRIBUTE, None)


def _remember(x: Tensor, sharding: str) -> None:
    setattr(x, _ATTRIBUTE, sharding)


LIBRARY = torch.library.Library("tpusim", "FRAGMENT")
LIBRARY.define("mark_sharding(Tensor x, str sharding) -> ()")
LIBRARY.impl("mark_sharding", _remember, "CompositeExplicitAutograd")
MARK = torch.fx.node.has_side_effect(torch.ops.tpusim.mark_sharding.default)


def mark_sharding(t: Tensor, mesh: Mesh, partition_spec: PartitionSpec) -> Tensor:
    """Says which axes of the mesh split each dimension of `t`, which is returned.

    An entry is an axis by name or number, a tuple of axes, or None. The tensor keeps its shape and
    its values. One that is not on the device keeps the mark for `tpusim.compile`.
    """
    MARK(t, _spell(mesh, partition_spec, t.dim()))
    return t
