"""Importing this gives PyTorch the device "tpu", and torch.compile the backend "tpu"."""

from tpusim._cache import initialize_cache
from tpusim._device.backend import register
from tpusim._device.fallback import FallbackError, FallbackWarning
from tpusim._device.launch import sync
from tpusim._device.metrics import (
    clear_metrics,
    counter_value,
    fallback_ops,
    metric_data,
    metrics_report,
    recompilations,
)
from tpusim._device.profiling import Profile, profile
from tpusim._device.settings import configure, global_runtime_device_count, is_spmd, use_spmd
from tpusim._torch.sharding import Mesh, mark_sharding

__all__ = [
    "FallbackError",
    "FallbackWarning",
    "Mesh",
    "Profile",
    "clear_metrics",
    "configure",
    "counter_value",
    "fallback_ops",
    "global_runtime_device_count",
    "initialize_cache",
    "is_spmd",
    "mark_sharding",
    "metric_data",
    "metrics_report",
    "profile",
    "recompilations",
    "sync",
    "use_spmd",
]

register()
