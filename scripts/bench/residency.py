"""The host time of a decode step, as the weights and the cache that it leaves alone grow."""

import statistics
import time
from collections.abc import Callable

import torch

import tpusim
from bench.measure import report

_WIDTH, _WINDOW, _STEPS = 256, 64, 100
# A table and a cache of 1 MiB each, and then of 512 MiB each.
_SMALL_ROWS, _LARGE_ROWS = 2**10, 2**19


class Decoder(torch.nn.Module):
    """Reads one row of its table, writes one row of the cache, and attends to a few others."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.table = torch.nn.Embedding.from_pretrained(torch.ones(rows, _WIDTH))
        self.project = torch.nn.Linear(_WIDTH, _WIDTH)

    def forward(self, cache: torch.Tensor, token: torch.Tensor) -> torch.Tensor:
        row: torch.Tensor = self.project(self.table(token))
        cache.index_copy_(0, token, row)
        return (row @ cache[:_WINDOW].T).softmax(-1) @ cache[:_WINDOW]


def on_a_device(rows: int, *, timing_only: bool) -> Callable[[], object]:
    example, token = torch.zeros(rows, _WIDTH), torch.tensor([5])
    program = tpusim.compile(Decoder(rows), (example, token))
    device = tpusim.Device(timing_only=timing_only)
    state = [device.put(example)]

    def step() -> None:
        state[0] = program.run(state[0], token, device=device).outputs[1]

    return step


def through_pytorch(rows: int) -> Callable[[], object]:
    import torch_tpu  # noqa: F401

    model, cache = Decoder(rows).to("tpu"), torch.zeros(rows, _WIDTH).to("tpu")
    token = torch.tensor([5]).to("tpu")
    return torch.no_grad()(lambda: model(cache, token).cpu())


def median_seconds(steps: list[Callable[[], object]]) -> list[float]:
    """The CPU time of each. They alternate, so that other load on the host affects them alike."""

    def seconds(step: Callable[[], object]) -> float:
        start = time.process_time()
        step()
        return time.process_time() - start

    rounds = [[seconds(step) for step in steps] for _ in range(_STEPS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    routes: dict[str, Callable[[int], Callable[[], object]]] = {
        "with values": lambda rows: on_a_device(rows, timing_only=False),
        "timing-only": lambda rows: on_a_device(rows, timing_only=True),
        "on the PyTorch device": through_pytorch,
    }
    for name, route in routes.items():
        small, large = median_seconds([route(_SMALL_ROWS), route(_LARGE_ROWS)])
        result = f"{large / small:.2f}x the time, at {large * 1e3:.1f} ms"
        report(f"a decode step beside 1 GiB of weights and cache, {name}", "2 MiB", result)
