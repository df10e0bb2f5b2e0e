"""Reads a sweep file into its points."""

import difflib
import itertools
import math
import re
import tempfile
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tpusim import _native
from tpusim._compile import run_tpuc
from tpusim._errors import BadInput
from tpusim._sweep.measure import Model

_FORMAT = 1
_MOST_POINTS = 100_000
_MOST_BYTES = 2**20
_SHARED_KEYS = ("matmul_precision", "flags")
_TOP_KEYS = ("format", "target", "set", "grid", "model", *_SHARED_KEYS)
_MODEL_KEYS = ("name", "path", "shapes", *_SHARED_KEYS)
_READ_BY_TPUC = (".mlir", ".hlo", ".txt", ".s", ".csv", ".tsv")


@dataclass(frozen=True)
class Point:
    model: str
    target: str
    settings: dict[str, float]
    target_file: str
    """The whole of it, with the settings."""


@dataclass(frozen=True)
class Plan:
    models: dict[str, Model | str]
    """One that cannot be imported is the reason why."""
    grid: dict[str, list[float]]
    points: list[Point]


def read_plan(path: Path) -> Plan:
    return _Reader(path).read()


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with path.open("rb") as file:
                stored = file.read(_MOST_BYTES + 1)
            if len(stored) > _MOST_BYTES:
                raise BadInput(f"{path}: a sweep file may have at most 1 MiB")
            self._text = stored.decode("utf-8-sig")
            if any(line.count(".") > 1000 for line in self._text.splitlines()):
                raise BadInput(f"{path}: a line may have at most 1000 dots")
            self._root = tomllib.loads(self._text)
        except OSError as error:
            raise BadInput(f"{path}: cannot read: {error.strerror}") from None
        except UnicodeDecodeError:
            raise BadInput(f"{path}: the file is not UTF-8; save it as that") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise BadInput(f"{path}: {error}") from None

    def _error(self, key: str, cause: object) -> BadInput:
        """tomllib keeps no lines, so this looks for the key."""
        for name in (key, key.rpartition(".")[2]):
            pattern = rf"^[^#\n]*?(?<![\w.]){re.escape(name)}[\"']?\s*[=\]]"
            if found := re.search(pattern, self._text, re.MULTILINE):
                line = self._text.count("\n", 0, found.start()) + 1
                return BadInput(f"{self._path}:{line}: {cause}")
        return BadInput(f"{self._path}: {cause}")

    def _check_keys(self, table: dict[str, Any], known: Collection[str]) -> None:
        for key in table:
            if key not in known:
                near = difflib.get_close_matches(key, known, 1)
                hint = f"did you mean '{near[0]}'?" if near else f"there are {', '.join(known)}"
                raise self._error(key, f"unknown key {key!r}; {hint}")

    def _texts(self, table: dict[str, Any], key: str, default: Any) -> list[str]:
        values = _listed(table.get(key, default))
        if not all(isinstance(value, str) and "\0" not in value for value in values):
            raise self._error(key if key in table else "model", f"{key} must be text")
        return values

    def _text_of(self, table: dict[str, Any], key: str, default: str | None) -> str:
        values = self._texts(table, key, default)
        if len(values) != 1:
            raise self._error(key, f"a model needs one {key}")
        return values[0]

    def _settings(self, name: str) -> dict[str, list[float]]:
        table = self._root.get(name, {})
        if not isinstance(table, dict):
            raise self._error(name, f"{name} must be a table of settings")
        settings = {}
        for key, given in _flattened(table):
            values = _listed(given)
            if not values or not all(type(value) in (int, float) for value in values):
                raise self._error(key, f"{key} must be a number, or a list of them")
            if name == "set" and len(values) > 1:
                raise self._error(key, f"{key} has several values, so it belongs in [grid]")
            for value in values:
                self._resolve(key, "tpu-v6e", {key: value})
            settings[key] = list(dict.fromkeys(int(v) if v == int(v) else v for v in values))
        return settings

    def _resolve(self, key: str, target: str, settings: dict[str, float]) -> str:
        located = str(self._path.parent / target) if target.endswith(".toml") else target
        spelled = [f"{name}={value}" for name, value in settings.items()]
        try:
            return _native.resolve_target(located, spelled, "1")[0]
        except BadInput as error:
            raise self._error(key, error) from None

    def read(self) -> Plan:
        if type(given := self._root.get("format", _FORMAT)) not in (int, float):
            raise self._error("format", "format must be a number, without quotes")
        if given != _FORMAT:
            cause = f"this tpusim reads sweeps of format {_FORMAT}"
            raise self._error("format", f"{cause}; a later format needs a newer tpusim")
        self._check_keys(self._root, _TOP_KEYS)
        fixed = {key: values[0] for key, values in self._settings("set").items()}
        grid = self._settings("grid")
        targets = list(dict.fromkeys(self._texts(self._root, "target", "tpu-v6e")))
        tables = _listed(self._root.get("model", []))
        if not targets or not tables or not all(isinstance(table, dict) for table in tables):
            raise self._error("model", "a sweep needs a target, and at least one [[model]]")
        count = len(tables) * len(targets) * math.prod(map(len, grid.values()))
        if count > _MOST_POINTS:
            raise self._error("grid", f"{count} points are more than the {_MOST_POINTS} allowed")

        chips = []
        for target, values in itertools.product(targets, itertools.product(*grid.values())):
            settings = dict(zip(grid, values, strict=True))
            chips.append((target, settings, self._resolve("target", target, fixed | settings)))
        models: dict[str, Model | str] = {}
        for table in tables:
            self._check_keys(table, _MODEL_KEYS)
            path = self._path.parent / self._text_of(table, "path", None)
            if (name := self._text_of(table, "name", path.stem)) in models:
                raise self._error("name", f"two models are named {name!r}")
            models[name] = self._model(path, self._root | table)
        return Plan(models, grid, [Point(name, *chip) for name in models for chip in chips])

    def _model(self, path: Path, table: dict[str, Any]) -> Model | str:
        precision = self._text_of(table, "matmul_precision", "default")
        if precision not in ("default", "high", "highest"):
            raise self._error(
                "matmul_precision", "matmul_precision must be default, high or highest"
            )
        flags = [f"--matmul-precision={precision}", *self._texts(table, "flags", [])]
        shapes = table.get("shapes", {})
        if not isinstance(shapes, dict):
            raise self._error("shapes", "shapes must be a table of inputs and their sizes")
        bound = [f"--shape={n}={'x'.join(map(str, _listed(s)))}" for n, s in shapes.items()]
        if not path.is_file():
            raise self._error("path", f"there is no file {path}")
        if path.suffix in _READ_BY_TPUC:
            return Model(path.name, path.read_bytes(), (*flags, *bound))
        # Imported once, and without its weights, so that workers need no PyTorch or JAX.
        with tempfile.TemporaryDirectory(prefix="tpusim-") as folder:
            try:
                text = run_tpuc(["--emit=stablehlo", *bound, "--", str(path)], Path(folder))
            except BadInput as error:
                return str(error).splitlines()[0]
        return Model(f"{path.stem}.mlir", text.encode(), (*flags, *bound * (path.suffix != ".pt2")))
