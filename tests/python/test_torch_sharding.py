"""`Mesh`, `mark_sharding` and `use_spmd`: pods give the CPU's values."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch_support import assert_close

import torch_tpu
import tpusim
from torch_tpu import Mesh, mark_sharding

MESH = Mesh(np.arange(8), (2, 4), ("data", "model"))


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(30, 70), nn.GELU(), nn.Linear(70, 11))


def llama():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        hidden_size=64, intermediate_size=96, num_hidden_layers=1, num_attention_heads=8,
        num_key_value_heads=4, vocab_size=101, use_cache=False,
    )  # fmt: skip
    return transformers.LlamaForCausalLM(config)


def split_by_tensor(model):
    for name, weight in model.named_parameters():
        if weight.dim() == 2:
            by_rows = not name.endswith(("2.weight", "o_proj.weight", "down_proj.weight"))
            mark_sharding(weight, MESH, ("model", None) if by_rows else (None, "model"))


def test_compile_reads_the_marks_of_weights_and_inputs():
    model, x = mlp().eval(), torch.randn(5, 30)
    split_by_tensor(model)
    assert mark_sharding(x, MESH, ("data", None)) is x
    program = tpusim.compile(model, (x,), matmul_precision="highest", flags=["--report"])
    assert program.topology == "2x4:mesh"
    assert "f32[70,30]  f32[18,30]" in program.sharding
    assert "f32[5,30]   f32[3,30]" in program.sharding
    assert_close(program.run(x).outputs[0], model(x))


class Marked(nn.Module):
    def forward(self, x):
        y = x.clone().add_(1)
        mark_sharding(y, MESH, (None, ("model", "data")))
        return y @ y.T


def test_a_mark_inside_forward_survives_a_saved_export(workspace):
    x = torch.randn(6, 40)
    torch.export.save(torch.export.export(Marked(), (x,)), "m.pt2")
    result = tpusim.compile("m.pt2", matmul_precision="highest").run(x)
    assert result.counters["ici"]["bytes"] > 0
    assert_close(result.outputs[0], Marked()(x))


@pytest.mark.parametrize("automatic", [False, True])
def test_a_decoder_from_transformers_runs_on_a_pod(automatic):
    model, tokens = llama().eval(), torch.randint(101, (4, 9))
    if not automatic:
        split_by_tensor(model)
    program = tpusim.compile(
        model, (tokens,), topology="2x4", auto_shard=automatic, matmul_precision="highest"
    )
    assert_close(program.run(tokens).outputs[0], model(tokens).logits)


class Attending(nn.Module):
    """As in `bmm` and `nn.MultiheadAttention`, the batch and the heads are merged for products."""

    def forward(self, x, weight):
        length, batch, heads, depth = x.shape
        rows = (
            (x.reshape(length * batch, heads, depth) @ weight)
            .reshape(length, -1, depth)
            .transpose(0, 1)
        )
        return torch.bmm(torch.bmm(rows, rows.mT).softmax(-1), rows).reshape(
            batch, heads, length, depth
        )


def test_merged_dimensions_stay_sharded():
    x = mark_sharding(torch.randn(5, 6, 8, 7), MESH, (None, "data", "model", None))
    weight = torch.randn(7, 7) / 3
    result = tpusim.compile(Attending(), (x, weight), matmul_precision="highest").run(x, weight)
    assert result.counters["ici"]["bytes"] == 0
    assert_close(result.outputs[0], Attending()(x, weight))


def test_an_encoder_layer_is_data_parallel_without_communication():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()
    x = mark_sharding(torch.randn(16, 5, 32), MESH, ((0, 1), None, None))
    result = tpusim.compile(layer, (x,), matmul_precision="highest").run(x)
    assert result.counters["ici"]["bytes"] == 0
    assert_close(result.outputs[0], layer(x))


def test_a_traced_training_step_compiles_for_a_pod():
    model, x = (
        nn.Sequential(nn.Linear(30, 70), nn.SiLU(), nn.Linear(70, 11), nn.Mish()),
        torch.randn(16, 30),
    )
    weights = dict(model.named_parameters())

    def step(weights, x):
        loss = torch.func.functional_call(model, weights, x).square().mean()
        gradients = torch.autograd.grad(loss, list(weights.values()))
        return [w.detach() - g for w, g in zip(weights.values(), gradients, strict=True)]

    traced = make_fx(step, tracing_mode="fake")(weights, x)
    mark_sharding(x, MESH, ((0, 1), None))
    result = tpusim.compile(traced, (weights, x), matmul_precision="highest").run(weights, x)
    assert result.counters["ici"]["bytes"] > 0
    assert_close(result.outputs, step(weights, x))


def cnn():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, groups=8), nn.Flatten(), nn.Linear(32, 11),
    )  # fmt: skip


def train(model, batches, mark=lambda x: x):
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    losses = []
    for x, labels in batches:
        out = model(mark(x))
        loss = nn.functional.cross_entropy(
            out if torch.is_tensor(out) else out.logits[:, -1], labels
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    ("make", "style"),
    [(mlp, "tensor"), (mlp, "fully sharded"), (mlp, "automatic"), (cnn, "data"), (llama, "tensor")],
)
def test_training_on_the_device_follows_the_cpu(device, make, style):
    model = make()
    shape = {mlp: (12, 30), cnn: (12, 3, 10, 10), llama: (12, 5)}[make]
    batches = [
        (
            torch.randint(101, shape) if make is llama else torch.randn(shape),
            torch.randint(11, (12,)),
        )
        for _ in range(4)
    ]
    ours = copy.deepcopy(model).to(device)
    expected = train(model, batches)

    def mark(x):
        axes = "data" if style == "tensor" else ("data", "model")
        return (
            x if style == "automatic" else mark_sharding(x, MESH, (axes, *[None] * (x.dim() - 1)))
        )

    with torch_tpu.use_spmd(auto=style == "automatic"), torch_tpu.profile() as profile:
        assert torch_tpu.global_runtime_device_count() == 8
        if style == "tensor":
            split_by_tensor(ours)
        for weight in ours.parameters() if style == "fully sharded" else ():
            mark_sharding(weight, MESH, ((0, 1), None)[: weight.dim()])
        losses = train(ours, [(x.to(device), y.to(device)) for x, y in batches], mark)
    assert losses == pytest.approx(expected, rel=1e-4)
    assert profile.counters["chips"] == 8
    assert profile.counters["ici"]["bytes"] > 0 or style == "automatic"
    assert ("Sharding over 8 chips" in torch_tpu.metrics_report()) == (style == "automatic")
    assert torch_tpu.counter_value("CachedCompile") >= 2
    for got, want in zip(ours.parameters(), model.parameters(), strict=True):
        assert_close(got.cpu(), want, atol=1e-5, rtol=1e-4)


def test_marks_work_under_torch_compile_and_on_transposed_tensors(device):
    x = torch.randn(40, 6)
    with torch_tpu.use_spmd(topology="1x8"), torch_tpu.profile() as profile:
        result = torch.compile(Marked(), backend="tpu", fullgraph=True)(x.to(device).T)
        assert (x.to(device) + 1).sum().item() == pytest.approx((x + 1).sum().item())
    assert profile.counters["topology"] == "1x8:mesh"
    assert profile.counters["ici"]["bytes"] > 0
    assert_close(result.cpu(), Marked()(x.T))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: Mesh([0, 1, 2], (2, 2)), "needs the ids 0 to 3"),
        (lambda x: Mesh(range(4), (2, 2), ("a", "a")), "a different name for each axis"),
        (lambda x: mark_sharding(x, MESH, ("data",)), "an entry for each of 2 dimensions"),
        (lambda x: mark_sharding(x, MESH, ("batch", None)), "no axis 'batch'"),
        (lambda x: mark_sharding(x, MESH, ("data", 0)), "names an axis twice"),
        (lambda x: mark_sharding(x[:2], MESH, (0, 1)), "mark its clone"),
        (lambda x: torch_tpu.use_spmd(topology="two"), "not of the form 2x4"),
    ],
)
def test_mistakes_are_explained(device, action, message):
    with pytest.raises(tpusim.BadInput, match=message):
        action(torch.ones(4, 4).to(device))
