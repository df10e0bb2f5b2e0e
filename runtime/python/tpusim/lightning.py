"""PyTorch Lightning on the simulator: `Trainer(strategy=tpusim.lightning.Strategy())`.

Lightning's own accelerator "tpu" means PyTorch/XLA.
"""

from typing import Any

import torch
from lightning.pytorch import accelerators, strategies

import torch_tpu

__all__ = ["Accelerator", "Strategy"]


class Accelerator(accelerators.Accelerator):
    """It needs a single-device strategy on the same device, such as `Strategy`."""

    def setup_device(self, device: torch.device) -> None:
        if device.type != "tpu":
            raise ValueError(
                f"Lightning would train on {device}; pass strategy=tpusim.lightning.Strategy()"
            )

    def get_device_stats(self, device: Any) -> dict[str, Any]:
        _, cycles, _ = torch_tpu.metric_data("SimulatedCycles") or (0, 0, [])
        return {
            "simulated_cycles": cycles,
            "compilations": torch_tpu.counter_value("UncachedCompile"),
        }

    def teardown(self) -> None:
        torch_tpu.sync()

    @staticmethod
    def parse_devices(devices: Any) -> int:
        if devices not in (1, "1", "auto", [0], -1):
            raise ValueError(f"devices is {devices!r}, but there is one simulated TPU")
        return 1

    @staticmethod
    def get_parallel_devices(devices: Any) -> list[torch.device]:
        return [torch.device("tpu", 0)]

    @staticmethod
    def auto_device_count() -> int:
        return 1

    @staticmethod
    def is_available() -> bool:
        return True

    @staticmethod
    def name() -> str:
        return "tpusim"


class Strategy(strategies.SingleDeviceStrategy):
    """Trains on tpu:0, with its accelerator."""

    def __init__(self, **options: Any) -> None:
        super().__init__(torch.device("tpu", 0), Accelerator(), **options)
