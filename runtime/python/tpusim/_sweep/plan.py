"""Reads a sweep file into its points."""

import difflib
import itertools
import math
import re
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tpusim import _native
from tpusim._buffers import spell_settings
from tpusim._children import temporary_folder
from tpusim._compile import run_tpuc
from tpusim._errors import BadInput
from tpusim._sweep.flags import check_flags, check_llm_flags, values_of
from tpusim._sweep.measure import Model

_FORMAT = 1
_MOST_POINTS = 100_000
_MOST_BYTES = 2**20
_MOST_TABLE_BYTES = 16 * 2**20
_SHARED_KEYS = ("matmul_precision", "flags", "max_cycles")
_TOP_KEYS = ("format", "target", "set", "grid", "model", *_SHARED_KEYS)
_MODEL_KEYS = ("name", "path", "llm", "shapes", *_SHARED_KEYS)
_LLM_KEYS = ("name", "llm", "flags")
_TEXTS = (".mlir", ".hlo", ".txt", ".s")
_TABLES = (".csv", ".tsv")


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
    files: list[tuple[str, Path]]
    """Every file that the sweep reads, after what messages call it."""


def read_plan(path: Path) -> Plan:
    return _Reader(path).read()


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path, self._files = path, [("the sweep", path)]
        # Where the [[model]] that is being read starts in the text.
        self._model_start = 0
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
        names = (key, key.rpartition(".")[2])
        for start, name in itertools.product((self._model_start, 0), names):
            pattern = rf"^[^#\n]*?(?<![\w.]){re.escape(name)}[\"']?\s*[=\]]"
            if found := re.compile(pattern, re.MULTILINE).search(self._text, start):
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
        settings: dict[str, list[float]] = {}
        for key, given in _flattened(table):
            if given == {} and key in self._groups_of_settings():
                continue
            values = _listed(given)
            if not values or not all(type(value) in (int, float) for value in values):
                raise self._error(key, f"{key} must be a number, or a list of them")
            if name == "set" and len(values) > 1:
                raise self._error(key, f"{key} has several values, so it belongs in [grid]")
            values = list(dict.fromkeys(int(v) if v % 1 == 0 else v for v in values))
            # TOML takes `"hbm.gib"` and `hbm.gib` for two keys.
            if settings.setdefault(key, values) != values:
                raise self._error(key, f"{key} is given twice, with different values")
        return settings

    def _groups_of_settings(self) -> list[str]:
        preset = tomllib.loads(self._resolve("target", "tpu-v6e", {}))
        return [key for key, value in preset.items() if isinstance(value, dict)]

    def _check_settings(self, fixed: dict[str, float], grid: dict[str, list[float]]) -> None:
        for key, value in fixed.items():
            self._resolve(key, "tpu-v6e", {key: value})
            if grid.get(key, [value]) != [value]:
                raise self._error(key, f"{key} is in both set and [grid]; take it out of one")
        for key, values in grid.items():
            for value in values:
                self._resolve(key, "tpu-v6e", {key: value})

    def _locate(self, target: str) -> str:
        """A target file is looked for beside the sweep, unless a preset has its name."""
        beside = self._path.parent / target
        is_file = target.endswith(".toml") or (target not in _native.presets and beside.is_file())
        return str(beside) if is_file else target

    def _resolve(self, key: str, target: str, settings: dict[str, float]) -> str:
        try:
            return _native.resolve_target(self._locate(target), spell_settings(settings), "1")[0]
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
        self._check_settings(fixed, grid)
        target_files = (target for target in targets if target not in _native.presets)
        self._files += [("a target file", Path(self._locate(target))) for target in target_files]

        chips = []
        for target, values in itertools.product(targets, itertools.product(*grid.values())):
            settings = dict(zip(grid, values, strict=True))
            chips.append((target, settings, self._resolve("target", target, fixed | settings)))
        models: dict[str, Model | str] = {}
        headings = re.finditer(r"^[ \t]*\[\[", self._text, re.MULTILINE)
        for table in tables:
            self._model_start = next((heading.start() for heading in headings), 0)
            self._check_keys(table, _MODEL_KEYS)
            given = self._text_of(table, "llm" if "llm" in table else "path", None)
            path = self._path.parent / given
            stem = path.stem if path.is_file() or "llm" not in table else path.name
            if (name := self._text_of(table, "name", stem)) in models:
                raise self._error("name", f"two models are named {name!r}")
            if "llm" in table:
                path = path / "config.json" if path.is_dir() else path
                models[name] = self._language_model(given, path, table, grid)
            else:
                keys = self._root | table
                models[name] = self._model(path, keys, self._flags(keys, fixed, grid))
            self._files.append((f"the model {name}", path))
        points = [Point(name, *chip) for name in models for chip in chips]
        return Plan(models, grid, points, self._files)

    def _language_model(
        self, given: str, config: Path, table: dict[str, Any], swept: Collection[str]
    ) -> Model:
        """The sweep's own flags are for tpuc, so only those of the table count."""
        if other := table.keys() - _LLM_KEYS:
            raise self._error(min(other), f"a model with llm takes no {min(other)}")
        flags = tuple(self._texts(table, "flags", []))
        try:
            check_llm_flags(flags, swept)
        except BadInput as error:
            raise self._error("flags", error) from None
        if config.is_file():
            return Model("config.json", config.read_bytes(), flags, None, is_llm=True)
        if given.endswith(".json") or given.startswith((".", "/", "-")):
            raise self._error("llm", f"there is no file {config}")
        return Model(given, b"", flags, None, is_llm=True)

    def _flags(
        self, table: dict[str, Any], fixed: dict[str, float], swept: Collection[str]
    ) -> list[str]:
        precision = self._text_of(table, "matmul_precision", "default")
        if precision not in ("default", "high", "highest"):
            raise self._error(
                "matmul_precision", "matmul_precision must be default, high or highest"
            )
        flags = self._texts(table, "flags", [])
        try:
            check_flags(flags, swept)
            assignments = [*spell_settings(fixed), *values_of("--set", flags)]
            _native.resolve_target("tpu-v6e", assignments, "1")
        except BadInput as error:
            raise self._error("flags", error) from None
        self._files += [("the weights", Path(path)) for path in values_of("--weights", flags)]
        return [f"--matmul-precision={precision}", *flags]

    def _max_cycles(self, table: dict[str, Any]) -> int | None:
        if (cycles := table.get("max_cycles")) is None:
            return None
        if type(cycles) not in (int, float) or not 1 <= cycles < 2**63 or cycles % 1:
            raise self._error(
                "max_cycles", "max_cycles must be a whole number from 1 up, without quotes"
            )
        return int(cycles)

    def _model(self, path: Path, table: dict[str, Any], flags: list[str]) -> Model | str:
        max_cycles = self._max_cycles(table)
        shapes = table.get("shapes", {})
        if not isinstance(shapes, dict):
            raise self._error("shapes", "shapes must be a table of inputs and their sizes")
        bound = [f"--shape={n}={'x'.join(map(str, _listed(s)))}" for n, s in shapes.items()]
        if not path.is_file():
            raise self._error("path", f"there is no file {path}")
        # The import below refuses a table that is too large, without reading it.
        is_small_table = path.suffix.lower() in _TABLES and path.stat().st_size <= _MOST_TABLE_BYTES
        if is_small_table or path.suffix in _TEXTS:
            return Model(path.name, path.read_bytes(), (*flags, *bound), max_cycles)
        # Imported once, and without its weights, so that workers need no PyTorch or JAX.
        with temporary_folder() as folder:
            try:
                text = run_tpuc(["--emit=stablehlo", *bound, "--", str(path)], folder)
            except BadInput as error:
                return str(error).splitlines()[0]
        unbound = [] if path.suffix == ".pt2" else bound
        return Model(f"{path.stem}.mlir", text.encode(), (*flags, *unbound), max_cycles)
