"""Loads a .pt2 file."""

import contextlib
import importlib
import json
import logging
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import torch
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass
from torch.export.pt2_archive._package import load_pt2

from tpusim._errors import BadInput, first_line

_OUTPUT_MODULE = re.compile(r'"type\\*": \\*"(transformers(?:\.\w+)+)\.\w+\\*"')
_DEVICE = re.compile(r'"device": \{"type": "(\w+)"')
# What torch.export.save calls its program.
_DEFAULT_NAME = "model"


def load_archive(path: Path) -> ExportedProgram:
    try:
        with zipfile.ZipFile(path) as archive, _silenced("torch.export"):
            return _load(path, archive)
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(
            f"{path}: cannot load it as a file from torch.export.save: {first_line(error)}"
        ) from error


def _load(path: Path, archive: zipfile.ZipFile) -> ExportedProgram:
    if "version" in archive.namelist():  # The format of PyTorch 2.7 and before.
        return torch.export.load(path)
    graphs = {
        Path(n).stem: n for n in archive.namelist() if re.fullmatch(r"[^/]*/models/.*\.json", n)
    }
    name = _choose_program(path, sorted(graphs))
    text = "".join(archive.read(file).decode(errors="replace") for file in graphs.values())
    _register_output_classes(path, text)
    devices = set(_DEVICE.findall(text)) - {"cpu", "meta"}
    for device in devices:
        _require_device(path, device)
    # torch.export.load only logs why this fails, and knows only the default name.
    program = load_pt2(str(path)).exported_programs[name]
    if devices:
        program = move_to_device_pass(program, "cpu")
    _mark_absent_weights(program, archive, graphs[name].partition("/")[0], name)
    return program


def _choose_program(path: Path, names: list[str]) -> str:
    if _DEFAULT_NAME in names:
        return _DEFAULT_NAME
    if not names:
        raise BadInput(f"{path}: it holds no exported program; write one with torch.export.save")
    if len(names) > 1:
        raise BadInput(
            f"{path}: it holds the programs {', '.join(names)}; "
            "save the one to compile by itself, with torch.export.save"
        )
    return names[0]


def _require_device(path: Path, device: str) -> None:
    """PyTorch loads each tensor onto the device that it was saved from."""
    if device == "tpu":
        importlib.import_module("torch_tpu")
    elif not (hasattr(torch, device) and getattr(torch, device).is_available()):
        raise BadInput(
            f"{path}: it was exported on the device '{device}', which PyTorch lacks here; "
            "export the model on the CPU or on the meta device"
        )


def _mark_absent_weights(
    program: ExportedProgram, archive: zipfile.ZipFile, root: str, name: str
) -> None:
    """An archive stores all meta and fake tensors of one type as one empty record, from which
    PyTorch loads views of the same zeros. Each becomes a meta tensor of its own instead."""
    for kind, tensors in (("weights", program.state_dict), ("constants", program.constants)):
        folder = f"{root}/data/{kind}"
        index = f"{folder}/{name}_{kind}_config.json"
        if index not in archive.namelist():
            continue
        for key, record in json.loads(archive.read(index))["config"].items():
            old = tensors[key]
            if archive.getinfo(f"{folder}/{record['path_name']}").file_size == 0 and old.numel():
                new = torch.empty_strided(old.shape, old.stride(), dtype=old.dtype, device="meta")
                is_parameter = isinstance(old, torch.nn.Parameter)
                tensors[key] = torch.nn.Parameter(new, old.requires_grad) if is_parameter else new


def _register_output_classes(path: Path, graphs: str) -> None:
    """An archive that returns a Hugging Face ModelOutput loads only once its class exists."""
    for name in sorted(set(_OUTPUT_MODULE.findall(graphs))):
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise BadInput(
                f"{path}: the model returns a class of {name}; "
                "install transformers, or export it with return_dict=False"
            ) from error


@contextlib.contextmanager
def _silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
