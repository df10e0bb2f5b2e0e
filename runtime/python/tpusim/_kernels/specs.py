"""What a kernel's decorator takes, and what that comes to for given inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

import torch

from tpusim._errors import BadInput
from tpusim._torch.graph import TYPE_NAMES, Shape


class Output(NamedTuple):
    """The type of a result. A tensor does as well."""

    shape: Sequence[int]
    dtype: torch.dtype


class VMEM(NamedTuple):
    """Scratch for vectors and matrices. It keeps its contents from step to step."""

    shape: Sequence[int]
    dtype: torch.dtype


class SMEM(NamedTuple):
    """Scratch for scalars."""

    shape: Sequence[int]
    dtype: torch.dtype


class Semaphores(NamedTuple):
    """Scratch that tells when copies are done."""

    shape: Sequence[int] = ()


@dataclass(frozen=True)
class BlockSpec:
    """Cuts an operand into blocks. Without a shape, the block is all of it.

    `index_map` takes the grid's indices, then the prefetched scalars, and gives the number of the
    block along each dimension. A size of None is 1, and the body does not see that dimension.
    `memory_space` is "vmem", "smem", or "hbm" for an operand that the body copies itself.
    """

    block_shape: Sequence[int | None] | None = None
    index_map: Callable[..., Any] | None = None
    memory_space: str = "vmem"


@dataclass(frozen=True)
class Operand:
    """One argument of the body."""

    name: str
    space: str
    dtype: torch.dtype
    sizes: Shape
    """Of the whole tensor."""
    block: tuple[int | None, ...]
    index_map: Callable[..., Any] | None = None

    @property
    def block_sizes(self) -> Shape:
        return tuple(size or 1 for size in self.block)

    def block_index(self, *arguments: Any) -> Sequence[Any]:
        given = self.index_map(*arguments) if self.index_map else [0] * len(self.sizes)
        index = given if isinstance(given, Sequence) else [given]
        if len(index) != len(self.sizes):
            raise BadInput(
                f"the index map of {self.name} gives {len(index)} indices "
                f"for {len(self.sizes)} dimensions"
            )
        return index


@dataclass(frozen=True)
class Plan:
    """A kernel, for inputs of certain shapes and types."""

    name: str
    body: Callable[..., Any]
    grid: Shape
    parallel: tuple[bool, ...]
    prefetched: list[Operand]
    inputs: list[Operand]
    outputs: list[Operand]
    scratch: list[Operand]
    aliases: dict[int, int]
    """From an input, the prefetched ones counted, to an output."""
    vmem_limit_bytes: int | None
    has_one_output: bool

    @property
    def code(self) -> CodeType:
        return getattr(self.body, "func", self.body).__code__

    @property
    def operands(self) -> list[Operand]:
        return [*self.prefetched, *self.inputs, *self.outputs, *self.scratch]


def _sizes(shape: Sequence[Any], what: str) -> Shape:
    if not all(isinstance(size, int) and size > 0 for size in shape):
        raise BadInput(f"{what} must be positive integers, not {tuple(shape)}")
    return tuple(shape)


def _operand(name: str, model: Any, spec: BlockSpec | None) -> Operand:
    spec, sizes = spec or BlockSpec(), _sizes(model.shape, f"the sizes of {name}")
    if model.dtype not in TYPE_NAMES:
        raise BadInput(f"{name} has the unsupported type {model.dtype}")
    if spec.memory_space not in ("vmem", "smem", "hbm"):
        raise BadInput(f'the memory_space of {name} must be "vmem", "smem" or "hbm"')
    if spec.memory_space == "hbm" and (spec.block_shape or spec.index_map):
        raise BadInput(f"{name} stays whole in HBM, so it can have no blocks")
    block = sizes if spec.block_shape is None else tuple(spec.block_shape)
    _sizes([size for size in block if size is not None], f"the block sizes of {name}")
    if len(block) != len(sizes):
        raise BadInput(f"{name} has the shape {sizes}, which the block {block} cannot cut")
    return Operand(name, spec.memory_space, model.dtype, sizes, block, spec.index_map)


def _operands(kind: str, models: Sequence[Any], specs: Any) -> list[Operand]:
    specs = specs if isinstance(specs, Sequence) else [specs] * len(models)
    if len(specs) != len(models):
        raise BadInput(f"there are {len(models)} {kind}s, but {len(specs)} block specs for them")
    return [_operand(f"{kind} {i}", models[i], spec) for i, spec in enumerate(specs)]


def _scratch(name: str, given: Any) -> Operand:
    if isinstance(given, Semaphores):
        sizes = _sizes(given.shape, f"the sizes of {name}")
        return Operand(name, "semaphore_mem", torch.int32, sizes, sizes)
    if not isinstance(given, VMEM | SMEM):
        raise BadInput(f"{name} must be a VMEM, SMEM or Semaphores, not {given!r}")
    return _operand(name, given, BlockSpec(memory_space=type(given).__name__.lower()))


def plan_for(
    name: str, body: Callable[..., Any], options: Mapping[str, Any], inputs: Sequence[torch.Tensor]
) -> Plan:
    """An option that is a function gets the inputs."""
    given = {key: value(*inputs) if callable(value) else value for key, value in options.items()}
    grid = (given["grid"],) if isinstance(given["grid"], int) else tuple(given["grid"])
    semantics = given["dimension_semantics"] or ["arbitrary"] * len(grid)
    if len(semantics) != len(grid) or not set(semantics) <= {"parallel", "arbitrary"}:
        raise BadInput('dimension_semantics needs "parallel" or "arbitrary" for each dimension')
    has_one_output = hasattr(given["out_shape"], "shape")
    outputs = [given["out_shape"]] if has_one_output else list(given["out_shape"])
    aliases = dict(given["input_output_aliases"] or {})
    for source, dest in aliases.items():
        if not (0 <= source < len(inputs) and 0 <= dest < len(outputs)) or (
            (inputs[source].shape, inputs[source].dtype)
            != (tuple(outputs[dest].shape), outputs[dest].dtype)
        ):
            raise BadInput(f"input {source} and output {dest} must be alike to share their memory")
    scalars = given["num_scalar_prefetch"]
    return Plan(
        name,
        body,
        _sizes(grid, "the grid"),
        tuple(kind == "parallel" for kind in semantics),
        _operands("prefetched input", inputs[:scalars], BlockSpec(memory_space="smem")),
        _operands("input", inputs[scalars:], given["in_specs"]),
        _operands("output", outputs, given["out_specs"]),
        [_scratch(f"scratch {i}", shape) for i, shape in enumerate(given["scratch_shapes"])],
        aliases,
        given["vmem_limit_bytes"],
        has_one_output,
    )
