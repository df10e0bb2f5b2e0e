"""Importing this gives PyTorch the device "tpu", and torch.compile the backend "tpu"."""

from tpusim._device.backend import register
from tpusim._device.cache import initialize_cache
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
from tpusim._device.settings import configure

__all__ = [
    "FallbackError",
    "FallbackWarning",
    "Profile",
    "clear_metrics",
    "configure",
    "counter_value",
    "fallback_ops",
    "initialize_cache",
    "metric_data",
    "metrics_report",
    "profile",
    "recompilations",
    "sync",
]

register()
