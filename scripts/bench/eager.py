"""The host time of scripts on the PyTorch device, against the same scripts on the CPU."""

import copy
import functools
import statistics
from collections.abc import Callable
from typing import Any

import torch

from bench import workloads
from bench.measure import fastest, report, seconds_in_xla, timer


def _trainer(model: torch.nn.Module, tokens: torch.Tensor) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        model(tokens).last_hidden_state.square().mean().backward()
        optimizer.step()

    return step


def training_step() -> None:
    model, (tokens,) = workloads.bert(8, 128, torch.float32, layers=4)
    ours = _trainer(copy.deepcopy(model).to("tpu"), tokens.to("tpu"))
    # The first two steps compile.
    on_device, on_cpu = fastest(timer(ours), timer(_trainer(model, tokens)), runs=4)
    what = "a step of AdamW on the device, 4 layers of BERT-base, 8x128"
    report(what, "the CPU", f"{on_device / on_cpu:.2f}x the time")


def _seconds_compiling() -> float:
    import torch_tpu

    data = torch_tpu.metric_data("CompileTime")
    assert data
    return data[1] / 1e9


def _ten_operators(library: Any, x: Any, w: Any) -> Any:
    y = library.tanh(x @ w + x) * x
    return (library.exp(-library.abs(y)) @ w - y).sum(-1)


def small_graphs() -> None:
    import jax

    import torch_tpu

    def launch(*operands: torch.Tensor) -> None:
        _ten_operators(torch, *operands).cpu()

    ours, compiling, theirs = [], [], []
    for rows in range(56, 65):
        on_cpu = torch.randn(rows, 128), torch.randn(128, 128)
        on_device = [x.to("tpu") for x in on_cpu]
        torch_tpu.clear_metrics()
        ours.append(timer(launch, *on_device)())
        compiling.append(_seconds_compiling())
        traced = jax.jit(functools.partial(_ten_operators, jax.numpy))
        theirs.append(seconds_in_xla(traced.lower(*(x.numpy() for x in on_cpu)).as_text()))
    whole, part = (statistics.median(x) / statistics.median(theirs) for x in (ours, compiling))
    result = f"{whole:.2f}x the time ({part:.2f}x for compiling alone)"
    report("a new graph of ten operators on 64x128", "XLA:CPU compiling it", result)
    cached, eager = fastest(timer(launch, *on_device), timer(launch, *on_cpu), runs=50)
    result = f"{cached / eager:.0f}x the time, at {cached * 1e3:.1f} ms"
    report("a cached launch of it", "PyTorch eager", result)


def generation() -> None:
    import torch_tpu

    model: Any = workloads.smollm(1)[0].to("tpu")
    seconds = []
    for length, splits in (5, True), (25, False):
        prompt = torch.ones(1, length, dtype=torch.long).to("tpu")
        with torch_tpu.configure(split_graphs=splits):
            # The first call compiles the prompt, and the pieces that do not change.
            for tokens in 4, 8:
                torch_tpu.clear_metrics()
                model.generate(prompt, use_cache=True, min_new_tokens=tokens, max_new_tokens=tokens)
        seconds.append(_seconds_compiling())
    what = "compiling for a token of SmolLM2-135M, with the default cache"
    report(what, "compiling each step whole", f"{seconds[0] / seconds[1]:.2f}x the time")


def main() -> None:
    import torch_tpu  # noqa: F401

    training_step()
    small_graphs()
    generation()
