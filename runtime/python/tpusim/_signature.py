"""How a model was called when it was compiled, and the binding of a run's arguments to that.

Arguments are trees. A leaf's path is its parameter's name, or its position if the name is not
known, and then a key or an index for each container on the way down. Each leaf became either an
input of the program or a constant in its code. A run's arguments are matched by path, so the order
of a dict does not matter, and a constant that has changed is found.
"""

from __future__ import annotations

import inspect
import json
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tpusim._errors import BadInput
from tpusim._tensors import is_wrapper

Leaves = Iterator[tuple[str, Any]]

# The last step of a path to what a container or a random key knows besides its tensors.
_METADATA = " (its static part)"
# tpuc adds this field to the signature of any program, even one from text.
_COMPLEX_OUTPUTS = "complex_outputs"


class _Verbatim(NamedTuple):
    """A constant that is already in words."""

    text: str


@dataclass
class Signature:
    """Paths are spelled as in Python: `pair['a'][0]`."""

    framework: str
    """"torch" or "jax", whose registry says what a container is."""
    positional: list[str]
    """The roots of the paths of the first, the second, and further positional arguments."""
    inputs: dict[str, int] = field(default_factory=dict)
    """For each path, the number of the program's argument."""
    constants: dict[str, str] = field(default_factory=dict)
    wrapped_weights: dict[str, str] = field(default_factory=dict)
    """For each weight that is made of other tensors, its `form_of`."""

    @staticmethod
    def parse(text: bytes) -> Signature | None:
        try:
            fields = json.loads(text or "{}")
            fields.pop(_COMPLEX_OUTPUTS, None)
            return Signature(**fields) if fields else None
        except (ValueError, TypeError, AttributeError) as error:
            raise BadInput("the program's record of its model's arguments is corrupt") from error

    def json(self) -> str:
        return json.dumps(asdict(self))

    def root_at(self, position: int) -> str:
        return (
            self.positional[position] if position < len(self.positional) else f"*args[{position}]"
        )

    def has_root(self, root: str) -> bool:
        return any(_is_under(path, root) for path in (*self.inputs, *self.constants))

    def add_traced(self, root: str, tree: Any, leaves: Iterator[Any]) -> None:
        """`tree` is the framework's structure of an argument. It takes from `leaves` the number
        of the program's argument for each input, and `constant(value)` for any other leaf."""
        for path, leaf in _leaves_of_structure(root, tree, leaves):
            self._add(path, leaf)

    def add_static(self, root: str, value: Any) -> None:
        for path, leaf in leaves_of(root, value, self.framework):
            self._add(path, constant(leaf))

    def add_key_type(self, path: str, dtype: Any) -> None:
        self.constants[path + _METADATA] = str(dtype)

    def _add(self, path: str, leaf: int | _Verbatim) -> None:
        if isinstance(leaf, _Verbatim):
            self.constants[path] = leaf.text
        else:
            self.inputs[path] = leaf

    def match(self, root: str, value: Any) -> Iterator[tuple[int, Any]]:
        """Yields the argument's tensors with their numbers, and checks all else in it."""
        if root in self.inputs and type(value) in (list, tuple):
            yield self.inputs[root], value
            return
        seen = set()
        for path, leaf in leaves_of(root, value, self.framework):
            seen.add(path)
            if path in self.inputs:
                yield self.inputs[path], leaf
            elif path in self.constants:
                if (given := constant(leaf).text) != self.constants[path]:
                    raise BadInput(
                        f"{path} is {given}, but the program was compiled for "
                        f"{self.constants[path]}; compile it again for the new value"
                    )
            elif not path.endswith(_METADATA):
                known = [p for p in (*self.inputs, *self.constants) if _is_under(p, root)]
                raise BadInput(
                    f"the program was compiled without {path}"
                    + (f"; it has {', '.join(known[:20])}" if known else "")
                )
        for path, text in self.constants.items():
            if _is_under(path, root) and path not in seen and not path.endswith(_METADATA):
                raise BadInput(f"{path} is missing, but the program was compiled for {text} there")


def form_of(weight: Any) -> str:
    """All that gives the parts of a wrapped weight their meaning, such as the size of a group."""
    if not is_wrapper(weight):
        return "plain tensor"
    names, metadata = weight.__tensor_flatten__()
    parts = [(name, getattr(weight, name)) for name in names]
    words = [f"{name}: {form_of(part)}" if is_wrapper(part) else name for name, part in parts]
    return f"{type(weight).__name__}({', '.join(words)}) with {_describe(metadata)}"


def parts_of(name: str, weight: Any) -> Leaves:
    """The plain tensors in a wrapped weight, under the names that PyTorch's export gives them."""

    def flattened(tensor: Any) -> list[Any]:
        if not is_wrapper(tensor):
            return [tensor]
        return [
            x for part in tensor.__tensor_flatten__()[0] for x in flattened(getattr(tensor, part))
        ]

    module, dot, own = name.rpartition(".")
    for number, part in enumerate(flattened(weight)):
        yield f"{module}{dot}parametrizations.{own}.original{number}", part


def complex_outputs(text: bytes) -> list[int]:
    """The numbers of the outputs whose last dimension holds the parts of complex numbers."""
    numbers: list[int] = json.loads(text or "{}").get(_COMPLEX_OUTPUTS, [])
    return numbers


def positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def constant(value: Any) -> _Verbatim:
    return value if isinstance(value, _Verbatim) else _Verbatim(_describe(value))


def _describe(value: Any) -> str:
    """Equal values get equal words in every process. An object that does not show its value gets
    its address, and so matches only itself."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (list, tuple):
        return f"({', '.join(map(_describe, value))})"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_describe, value)))}}}"
    return _global_name(value) or repr(value)


def _global_name(value: Any) -> str | None:
    """Of a function or a class. A wrapper, such as `jax.grad(f)`, only borrows the name of `f`."""
    module, name = getattr(value, "__module__", ""), getattr(value, "__qualname__", "")
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}.{name}" if name and found is value else None


def _is_under(path: str, root: str) -> bool:
    return path == root or path.startswith((f"{root}[", root + _METADATA))


def _step(path: str, key: Any) -> str:
    return f"{path}[{_describe(key)}]"


def leaves_of(path: str, value: Any, framework: str | None) -> Leaves:
    """Lists, tuples and dicts need no framework, so a loaded program runs without one."""
    children: Iterable[tuple[Any, Any]]
    if type(value) in (dict, OrderedDict, defaultdict):
        children = value.items()
    elif type(value) in (list, tuple):
        children = enumerate(value)
    elif registered := _flatten_registered(value, framework):
        leaves, tree = registered
        for place, leaf in _leaves_of_structure(path, tree, iter(leaves)):
            yield from _unwrapped(place, leaf)
        return
    elif isinstance(value, Mapping | list | tuple):
        children = value.items() if isinstance(value, Mapping) else enumerate(value)
    else:
        yield from _unwrapped(path, value)
        return
    if not value:
        yield path, _Verbatim("empty")
    for key, child in children:
        yield from leaves_of(_step(path, key), child, framework)


def is_random_key(value: Any) -> bool:
    jax = sys.modules.get("jax")
    if jax is None or not isinstance(value, jax.Array | jax.core.ShapedArray):
        return False
    return bool(jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def values_of(tree: Any) -> list[tuple[str, Any]]:
    """The leaves but None, with paths that have no root."""
    leaves = leaves_of("", tree, "jax")
    return [(path, x) for path, x in leaves if x is not None and not isinstance(x, _Verbatim)]


def _unwrapped(path: str, leaf: Any) -> Leaves:
    """A program takes one of JAX's typed random keys as its data."""
    if is_random_key(leaf):
        yield path + _METADATA, _Verbatim(str(leaf.dtype))
        leaf = sys.modules["jax"].random.key_data(leaf)
    yield path, leaf


def _flatten_registered(value: Any, framework: str | None) -> tuple[list[Any], Any] | None:
    """The leaves and the structure of a container whose class the framework knows."""
    if framework not in sys.modules:
        return None
    trees = sys.modules["jax.tree_util" if framework == "jax" else "torch.utils._pytree"]
    leaves, tree = trees.tree_flatten(value)
    return None if _node_of(tree) is None else (leaves, tree)


def _node_of(tree: Any) -> tuple[Any, Any] | None:
    """The class and the metadata of a JAX PyTreeDef or a PyTorch TreeSpec; None for a leaf."""
    if hasattr(tree, "node_data"):
        node: tuple[Any, Any] | None = tree.node_data()
        return node
    return None if tree.is_leaf() else (tree.type, tree.context)


def _leaves_of_structure(path: str, tree: Any, leaves: Iterator[Any]) -> Leaves:
    """Gives the paths that `leaves_of` gives for a value of this structure."""
    node = _node_of(tree)
    if node is None:
        yield path, next(leaves)
        return
    (kind, metadata), children = node, tree.children()
    keys: Sequence[Any] = range(len(children))
    if kind in (dict, OrderedDict, defaultdict):
        keys = metadata[1] if kind is defaultdict else metadata
    elif metadata is not None and not isinstance(metadata, type):
        yield path + _METADATA, constant(metadata)
    if not children:
        yield path, _Verbatim("None" if kind is type(None) else "empty")
    for key, child in zip(keys, children, strict=True):
        yield from _leaves_of_structure(_step(path, key), child, leaves)


def named_arguments(signature: Signature, tree: Any) -> list[tuple[str, Any]]:
    """The root and the structure of each argument, from the structure of `(args, kwargs)`."""
    args, kwargs = tree.children()
    node = _node_of(kwargs)
    return [
        *((signature.root_at(i), child) for i, child in enumerate(args.children())),
        *zip(node[1] if node else (), kwargs.children(), strict=True),
    ]
