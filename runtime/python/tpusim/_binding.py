"""Gives the arguments of a run the names of the program's buffers."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from tpusim import _tensors
from tpusim._errors import BadInput
from tpusim._signature import Signature, constant, form_of, parts_of, values_of

_OPTIONS = ("device", "set", "max_cycles")


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.generic)


class Binder:
    """Arguments go as they do to the model. Tensors may also go one by one, in the order of the
    program's inputs or under their names."""

    def __init__(
        self, signature: Signature | None, types: Mapping[str, str], inputs: Sequence[str]
    ) -> None:
        """`types` has the element type of each input and weight, in the model's order."""
        self._signature = signature
        self._wrapped_weights = signature.wrapped_weights if signature else {}
        self._names = list(types)
        self._inputs = inputs
        self._by_position = {f"arg{i}": name for i, name in enumerate(inputs)}
        self._types = {alias: types[name] for alias, name in self._by_position.items()} | dict(
            types
        )

    def takes(self, name: str) -> bool:
        return name in self._types or bool(self._signature and self._signature.has_root(name))

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        bound: dict[str, Any] = {}

        def add(pairs: Iterator[tuple[str, Any]]) -> None:
            for name, value in pairs:
                if name in bound:
                    raise BadInput(f"input '{name}' is given twice")
                bound[name] = self._as_tensor(name, value)

        if self._is_batch_of_keywords(args):
            kwargs = {**args[0], **kwargs}
            args = ()
        for name, value in kwargs.items():
            add(self._bind_keyword(name, value))
        known = set(self._names)
        taken = {name if name in known else self._by_position.get(name) for name in bound}
        add(self._bind_positional(args, [name for name in self._inputs if name not in taken]))
        return bound

    def _is_batch_of_keywords(self, args: Sequence[Any]) -> bool:
        """`compile` takes a tokenizer's batch in place of `args`, and so does a run."""
        signature = self._signature
        if signature is None or len(args) != 1 or not isinstance(args[0], Mapping) or not args[0]:
            return False
        first = signature.root_at(0)
        takes_container = signature.has_root(first) and first not in signature.inputs
        return not takes_container and all(signature.has_root(str(key)) for key in args[0])

    def _bind_keyword(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        """The runtime judges a tensor's unknown name, since it knows tied and unused weights."""
        if self._signature and self._signature.has_root(name):
            yield from self._match(self._signature, name, value)
        elif _tensors.is_wrapper(value) or name in self._wrapped_weights:
            yield from self._bind_wrapped(name, value)
        elif name in self._types or _is_tensor(value):
            yield name, value
        else:
            near = difflib.get_close_matches(name, [*_OPTIONS, *self._types], n=1, cutoff=0.5)
            raise BadInput(
                f"'{name}' is neither an option nor an argument that the program was compiled with"
                + (f"; did you mean '{near[0]}'?" if near else "")
            )

    def _bind_wrapped(self, name: str, weight: Any) -> Iterator[tuple[str, Any]]:
        if name not in self._wrapped_weights and name not in self._types:
            raise BadInput(f"the program has no weight '{name}' that is a {type(weight).__name__}")
        given, expected = form_of(weight), self._wrapped_weights.get(name, form_of(None))
        if given != expected:
            raise BadInput(
                f"'{name}' is a {given}, but the program was compiled for a {expected}; "
                "quantize both models alike"
            )
        return parts_of(name, weight)

    def _match(self, signature: Signature, root: str, value: Any) -> Iterator[tuple[str, Any]]:
        return ((self._names[number], leaf) for number, leaf in signature.match(root, value))

    def _bind_positional(self, args: Sequence[Any], free: list[str]) -> Iterator[tuple[str, Any]]:
        signature = self._signature
        if signature is None:
            yield from self._bind_in_order(args, free)
            return
        roots = [signature.root_at(i) for i in range(len(args))]
        if len(args) <= len(free) and all(_is_tensor(x) or _is_number(x) for x in args):
            # Where the model's own parameters cannot take them, they are the inputs one by one.
            names = [self._input_at(signature, root) for root in roots]
            is_constant = [
                r in signature.constants and _is_number(x) for r, x in zip(roots, args, strict=True)
            ]
            if not all(
                name in free or fixed for name, fixed in zip(names, is_constant, strict=True)
            ):
                yield from zip(free, args, strict=False)
                return
            if not any(is_constant) and names != free[: len(args)]:
                raise BadInput(
                    f"the model takes ({', '.join(roots)}), but the program's inputs are "
                    f"({', '.join(free)}), so their order is in doubt; pass them by keyword"
                )
        for root, value in zip(roots, args, strict=True):
            yield from self._match(signature, root, value)

    def _input_at(self, signature: Signature, path: str) -> str | None:
        return self._names[signature.inputs[path]] if path in signature.inputs else None

    def _bind_in_order(self, args: Sequence[Any], free: list[str]) -> Iterator[tuple[str, Any]]:
        """Without a signature, only the inputs' names can tell where a dict's entries go."""
        trees = [values_of(arg) for arg in args]
        if (count := sum(map(len, trees))) > len(free):
            raise BadInput(
                f"{count + len(self._inputs) - len(free)} inputs were given, "
                f"but the program takes {len(self._inputs)}: {', '.join(self._inputs)}"
            )
        for leaves in trees:
            names, free = free[: len(leaves)], free[len(leaves) :]
            if len(leaves) > 1 and any(re.search(r"\[\D", path) for path, _ in leaves):
                names = [_name_for(path, names) for path, _ in leaves]
            yield from zip(names, (leaf for _, leaf in leaves), strict=True)

    def _as_tensor(self, name: str, value: Any) -> Any:
        if _is_tensor(value):
            return values_of(value)[0][1]
        is_list = isinstance(value, list | tuple)
        elements = list(np.array(value, object).flat) if is_list else [value]
        if not all(map(_is_number, elements)):
            raise BadInput(f"input '{name}' is {constant(value).text[:60]}, but must be a tensor")
        dtype = _tensors.numpy_dtype(self._types[name])
        if "float" not in dtype.name:
            limits = None if dtype.kind == "b" else ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
            least, most = (limits.min, limits.max) if limits else (0, 1)
            for number in elements:
                if not least <= number <= most or number != int(number):
                    verb = "has" if is_list else "is"
                    raise BadInput(
                        f"input '{name}' {verb} {number}, which {self._types[name]} cannot hold"
                    )
        return np.asarray(value, dtype)


def _name_for(path: str, names: Sequence[str]) -> str:
    """PyTorch names the entry `['a']` of `pair` as `pair_a`, and JAX as `pair['a']`."""

    def words(text: str) -> list[str]:
        return re.findall(r"[^\W_]+", text.lower())

    ending = words(path)
    found = [name for name in names if words(name)[-len(ending) :] == ending]
    if len(found) != 1:
        raise BadInput(
            f"the program does not record which input the entry {path} of a dict is; "
            f"pass its inputs in order, or by name: {', '.join(names)}"
        )
    return found[0]
