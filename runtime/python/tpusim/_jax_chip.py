"""Tells Pallas which chip a function is traced for, so that `get_tpu_info` describes the target."""

import contextlib
import dataclasses
import functools
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from jax._src.pallas.mosaic import tpu_info

from tpusim import _native

_GENERATIONS = {f"tpu-{name}": name for name in ("v2", "v3", "v4", "v5e", "v5p", "v6e")}
_GENERATIONS["tpu-v7"] = "7x"
_DEFAULT_BASE = "tpu-v6e"

# The chip that this thread traces for, or None. JAX's caches tell its values apart.
_CHIP: Any = jax.make_user_context(None)


def _generation_of(target: str, name: str) -> str:
    """A target file is of the generation of its base, or else of the preset that it is named as."""
    if target not in _GENERATIONS:
        given = tomllib.loads(Path(target).read_text(encoding="utf-8-sig"))
        target = given.get("base", name)
    return _GENERATIONS.get(target, _GENERATIONS[_DEFAULT_BASE])


def _device_kind(chip: tpu_info.TpuInfo) -> str:
    """JAX writes "TPU v6e", but "TPU7x"."""
    version = str(chip.chip_version)
    return f"TPU {version}" if version.startswith("v") else f"TPU{version}"


def _describe(target: str, settings: Sequence[str]) -> tpu_info.TpuInfo:
    """Pallas's own description of the generation, with our figures, which are for one core."""
    ours = tomllib.loads(_native.resolve_target(target, list(settings), "1")[0])
    version = tpu_info.ChipVersion(_generation_of(target, ours["name"]))
    generation: tpu_info.TpuInfo = tpu_info.get_tpu_info_for_chip(version, 1)
    cores, mxu, hbm = ours["cores"], ours["mxu"], ours["hbm"]
    tile_width, *peak_macs = _native.describe_mxu(target, list(settings))
    bf16_ops, int8_ops, int4_ops, fp8_ops = (
        int(2 * macs / cores * ours["clock_mhz"] * 1e6) for macs in peak_macs
    )
    return dataclasses.replace(
        generation,
        num_cores=cores,
        num_lanes=ours["vector"]["lanes"],
        num_sublanes=ours["vector"]["sublanes"],
        mxu_column_size=tile_width,
        num_mxus=mxu["count"],
        vmem_capacity_bytes=int(ours["vmem"]["mib"] * 2**20),
        smem_capacity_bytes=ours["smem"]["kib"] * 2**10,
        hbm_capacity_bytes=int(hbm["gib"] * 2**30 / cores),
        mem_bw_bytes_per_second=int(hbm["gb_per_s"] * 1e9 / cores),
        bf16_ops_per_second=bf16_ops,
        int8_ops_per_second=int8_ops,
        int4_ops_per_second=int4_ops,
        fp8_ops_per_second=fp8_ops,
    )


@functools.cache
def _answer_for_pallas() -> None:
    """Makes Pallas ask `_CHIP` first. Outside `traced_for`, it behaves as it did before.

    Pallas asks the current mesh for its device, but under `shard_map` that is the user's mesh,
    which has no device or has a CPU. It also has no public way to describe another chip.
    """
    kind_of_mesh, info_of_mesh = tpu_info.get_device_kind, tpu_info._get_tpu_info_impl
    cores_of_mesh = tpu_info.get_num_device_cores

    def kind() -> str:
        return _device_kind(_CHIP.value) if _CHIP.value else kind_of_mesh()

    def cores() -> int:
        return int(_CHIP.value.num_cores) if _CHIP.value else cores_of_mesh()

    def info(chip_version: tpu_info.ChipVersion, num_cores: int) -> tpu_info.TpuInfo:
        chip: tpu_info.TpuInfo | None = _CHIP.value
        if chip and (chip.chip_version, chip.num_cores) == (chip_version, num_cores):
            return chip
        return info_of_mesh(chip_version, num_cores)

    tpu_info.get_device_kind, tpu_info.get_num_device_cores = kind, cores
    tpu_info._get_tpu_info_impl = info


@contextlib.contextmanager
def traced_for(target: str, settings: Sequence[str]) -> Iterator[None]:
    """`target` is a preset or a target file, and `settings` change it as `--set` does."""
    _answer_for_pallas()
    chip = _describe(target, settings)
    if (mesh := jax.sharding.get_abstract_mesh()).empty:
        device = jax.sharding.AbstractDevice(_device_kind(chip), chip.num_cores, "tpu")
        mesh = jax.sharding.AbstractMesh((), (), abstract_device=device)
    with _CHIP(chip), jax.sharding.use_abstract_mesh(mesh):
        yield
