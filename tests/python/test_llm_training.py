"""The optimizer step that `tpusim llm --train` times does what PyTorch's AdamW does on the CPU."""

import copy

import pytest
import torch
from llm_support import compiled, tiny

from tpusim._llm import optimizer_step
from tpusim._llm.configs import instantiate
from tpusim._llm.decoder import prepare
from tpusim._llm.layouts import Layout
from tpusim._llm.options import Sharding

BATCH, LENGTH = 4, 8


def step_on_cpu(model, tokens, labels):
    """Returns the loss and the state after a second step, and the state before it."""
    weights = dict(model.requires_grad_().named_parameters())
    optimizer = torch.optim.AdamW(weights.values(), 3e-4, (0.9, 0.95), weight_decay=0.1)
    states = []
    for batch in (labels, tokens):
        optimizer.zero_grad()
        logits = model(batch.long(), use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten().long())
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(weights.values(), 1) > 1
        optimizer.step()
        state = {name: weight.detach() for name, weight in weights.items()}
        for name, weight in weights.items():
            state[f"{name}.mean"] = optimizer.state[weight]["exp_avg"]
            state[f"{name}.square"] = optimizer.state[weight]["exp_avg_sq"]
        states.append(copy.deepcopy(state))
    return loss.detach(), states[1], states[0]


def check(family, sharding="data=1", remat="none"):
    model, sharding = instantiate(tiny(family), torch.float32), Sharding.parse(sharding)
    tokens, labels = torch.randint(3, 96, (2, BATCH, LENGTH), dtype=torch.int32)
    loss, expected, before = step_on_cpu(copy.deepcopy(model), tokens, labels)
    prepare(model, "bf16")
    layout = Layout(model, sharding, BATCH, trains=True)
    step = optimizer_step.record_optimizer_step(
        model, layout, BATCH, LENGTH, remat, torch.float32, spare_capacity=sharding.expert
    )
    program, inputs = compiled(step.text, sharding), before | dict(model.named_buffers())
    result = program.run(tokens=tokens, labels=labels, step=torch.tensor(2.0), **inputs)
    outputs = dict(zip((spec.name for spec in program.outputs), result.outputs, strict=True))
    torch.testing.assert_close(outputs.pop("loss"), loss, rtol=1e-5, atol=0)
    assert outputs.keys() == {f"{name}.new" for name in expected}
    for name, new in expected.items():
        # A gradient that should be zero is rounding noise, which AdamW scales up to a whole step.
        if expected.get(f"{name}.square", torch.ones(())).min() < 1e-16:
            new = new.where(expected[f"{name}.square"] > 1e-16, outputs[f"{name}.new"])
        limit = 0.01 * float((new - before[name]).abs().max()) + 1e-9
        torch.testing.assert_close(outputs[f"{name}.new"], new, rtol=1e-6, atol=limit, msg=name)
    return result.counters


@pytest.mark.parametrize(
    ("family", "sharding", "remat"),
    [("llama", "data=1", "none"), ("llama", "data=2,fsdp=2,tensor=2", "offload"),
     ("gpt2", "fsdp=4", "none"), ("gemma2", "fsdp=2,sequence=2", "full"),
     ("phi3", "data=1", "offload"), ("mixtral", "fsdp=2,tensor=2", "full"),
     ("gpt_oss", "fsdp=2,expert=2", "offload"), ("deepseek_v3", "expert=4", "full"),
     ("mamba2", "fsdp=2", "full")],
)  # fmt: skip
def test_a_step(family, sharding, remat):
    assert ("host" in check(family, sharding, remat)) == (remat == "offload")


def test_the_loss_in_pieces(monkeypatch):
    monkeypatch.setattr(optimizer_step, "_MOST_LOGITS", 96 * 5)
    check("gemma2", "fsdp=2")
