"""Tensors on the device behave as on the CPU."""

import copy
import io
import pickle
import re
import warnings

import pytest
import safetensors.torch
import torch
from torch import nn
from torch_support import F, assert_close, tensors_of

import torch_tpu
import tpusim

pytestmark = pytest.mark.usefixtures("device")


def launches():
    return torch_tpu.counter_value("ExecuteTime")


def mlp():
    return nn.Sequential(nn.Linear(12, 20), nn.BatchNorm1d(20), nn.ReLU(), nn.Linear(20, 3))


def aliases(x):
    row, column, flat = x[1], x[:, 2], x.view(-1)
    row += 1
    column.mul_(row[0])
    flat[::5] = 7
    x.t()[1:3, ::2].neg_()
    x.diagonal().zero_()
    x.detach()[3].copy_(x[0])
    return (
        x,
        row,
        column,
        flat.unfold(0, 3, 2),
        x.as_strided((2, 2), (3, 2), 1),
        x.view(torch.int16),
    )


def writes(x):
    y = x.t().clone()
    y.clamp_(min=0).masked_fill_(y > 1, -2)
    y[torch.tensor([0, 2])] = 3.5
    y[y < 0] = 9
    out = x.new_empty(0)
    torch.add(x, 2, out=out)
    x.data = x.data * 2
    return y, out, x, torch.tensor(y.stride()), x.clone().resize_(3, 2), y.long().__ilshift__(2)


def factories(x):
    with torch.device(x.device):
        made = [torch.zeros(2), torch.full((2,), 2.5), torch.arange(2, 9, 3), torch.eye(3)]
        made += [torch.linspace(0, 1, 5), torch.tensor([[1, 2]]), torch.ones(0, 3)]
    assert {tensor.device for tensor in made} == {x.device}
    return made, x.new_ones(2), torch.ones_like(x, dtype=torch.int8), x * torch.tensor(2.0)


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("function", [aliases, writes, factories])
def test_as_on_the_cpu(function, eager):
    x = torch.randn(4, 6)
    with torch_tpu.configure(eager=eager):
        actual = [tensor.cpu() for tensor in tensors_of(function(x.to("tpu:0")))]
    assert_close(actual, tensors_of(function(x)))
    assert launches() > 3 if eager else launches() == 1


def test_work_waits_for_a_value_and_its_results_stay_on_the_device():
    x = torch.randn(64, 64).to("tpu:0")
    y = (x @ x).relu() + 1
    assert (launches(), type(y), str(y.device)) == (0, torch.Tensor, "tpu:0")
    torch_tpu.sync()
    total = (y * x).sum()
    assert "device='tpu:0'" in repr(total.to("tpu"))
    assert torch_tpu.counter_value("TransferToDeviceTime") == 1


def test_the_position_of_a_batch_needs_no_new_program():
    data = torch.randn(40, 7)
    on_device = data.to("tpu")
    for i in range(0, 40, 8):
        assert_close((on_device[i : i + 8] * 0.5).cpu(), data[i : i + 8] * 0.5)
    assert torch_tpu.counter_value("CachedCompile") >= 4


def test_random_numbers_follow_their_seed_and_their_distribution():
    def draw(seed):
        torch.manual_seed(seed)
        with torch.device("tpu"):
            made = [torch.rand(9999), torch.randn(9999), F.dropout(torch.ones(9999), 0.25)]
            made += [torch.randint(2, 5, (9999,)), torch.empty(9999).exponential_(2)]
            made += [torch.multinomial(torch.tensor([1.0, 3]), 9999, True), torch.rand(9999)]
        return torch.stack([tensor.float() for tensor in made]).cpu()

    first = draw(1)
    assert first.equal(draw(1))
    assert not (first == draw(2)).all(1).any()
    assert not first[0].equal(first[-1])
    assert_close(first.mean(1), torch.tensor([0.5, 0, 1, 3, 0.5, 0.75, 0.5]), atol=0.03, rtol=0)
    assert_close(first.var(1), torch.tensor([1, 12, 4, 8, 3, 2.25, 1]) / 12, atol=0, rtol=0.08)
    assert sorted(torch.randperm(50, device="tpu").tolist()) == list(range(50))


def test_a_generator_of_its_own():
    generator = torch.Generator("tpu")
    draws = [torch.randn(5, device="tpu", generator=generator.manual_seed(3)) for _ in "ab"]
    assert draws[0].equal(draws[1])
    assert (generator.device.type, torch.Generator().device.type) == ("tpu", "cpu")
    assert isinstance(torch.default_generator, torch.Generator)


def test_autocast():
    model, x = mlp(), torch.randn(5, 12)
    expected = model(x)
    with torch.autocast("tpu"):
        y = model.to("tpu")(x.to("tpu"))
        loss = F.mse_loss(y, torch.zeros_like(y))
    loss.backward()
    assert (y.dtype, loss.dtype) == (torch.bfloat16, torch.float32)
    assert model[0].weight.grad.dtype == torch.float32
    assert_close(y.float().cpu(), expected, atol=0.03, rtol=0)


def test_a_transformer_encoder_in_inference_has_no_fallback():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval()
    x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]])
    expected = model(x, src_key_padding_mask=padding)
    model = copy.deepcopy(model).to("tpu")
    model.use_nested_tensor = True
    with torch.inference_mode():
        actual = model(x.to("tpu"), src_key_padding_mask=padding.to("tpu")).cpu()
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    assert not torch_tpu.fallback_ops()


def test_saving_loading_and_copying():
    model, x = mlp().to("tpu"), torch.randn(5, 12)
    model(x.to("tpu"))
    expected, file = model.eval()(x.to("tpu")).cpu(), io.BytesIO()
    torch.save(model.state_dict(), file)
    for location in (None, "cpu", "tpu:0"):
        state = torch.load(io.BytesIO(file.getvalue()), location)
        assert {tensor.device.type for tensor in state.values()} == {(location or "tpu")[:3]}
        fresh = mlp().to("tpu").eval()
        fresh.load_state_dict(state)
        assert fresh(x.to("tpu")).cpu().equal(expected)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin(x.to("tpu")).cpu().equal(expected)
        twin[1].running_mean += 1
    stored = safetensors.torch.load(safetensors.torch.save(model.state_dict()))
    torch.testing.assert_close(stored, model.cpu().state_dict(), rtol=0, atol=0)
    assert_close(model(x), expected)


def test_mistakes_raise_as_on_any_device():
    x = torch.ones(3, device="tpu")
    for mistake, message in [
        (lambda: x + torch.ones(3), "Expected all tensors to be on the same device"),
        (lambda: nn.Linear(3, 3)(x), "Expected all tensors to be on the same device"),
        (lambda: x + x[:2], "broadcast|must match"),
        (lambda: x.long().add_(0.5), "result type Float can't be cast"),
        (lambda: x.expand(2, 3).add_(1), "more than one element"),
        (lambda: torch.UntypedStorage(8, device="tpu"), "comes only with a tensor"),
        (lambda: x.to("tpu:1"), "there is no device tpu:1"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            mistake()
    assert x.tolist() == [1, 1, 1]


def test_an_exception_in_backward_is_an_exception():
    x = torch.ones(3, device="tpu", requires_grad=True)
    y = x * 2
    y.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.sum().backward()
    x.sum().backward()
    assert x.grad.tolist() == [1, 1, 1]


def test_a_fallback_warns_once_and_is_counted():
    x = torch.tensor([0.0, 2, 0, 3], device="tpu")
    with pytest.raises(torch_tpu.FallbackError, match=r"test_device.py:\d+: aten::histogram"):
        x.histogram(2)
    with torch_tpu.configure(strict=False), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [(x.histogram(2).hist + 1).tolist() for _ in "ab"] == [[3, 3]] * 2
        assert (x.double() / 3).tolist() == [0, 2 / 3, 0, 1]
    assert sum("aten::histogram" in str(warning.message) for warning in caught) == 1
    assert torch_tpu.counter_value("aten::histogram") == 2
    assert "aten::histogram" in torch_tpu.fallback_ops()
    assert re.search("not in the cycles.*aten::histogram", torch_tpu.metrics_report(), re.S)


def test_out_of_memory_lists_the_largest_tensors():
    with torch_tpu.configure(set={"hbm.gib": 1}):
        small, large = torch.ones(3, device="tpu"), torch.ones(3, 2**27, device="tpu")
        with pytest.raises(
            torch.OutOfMemoryError, match=r"1.50 GiB  float32\[3, 134217728\], made"
        ):
            torch_tpu.sync()
        assert small.tolist() == [1, 1, 1]
        del large


def test_settings():
    x = torch.randn(256, 256)
    errors = []
    for precision in ("default", "highest"):
        with torch_tpu.configure(matmul_precision=precision):
            y = x.to("tpu") @ x.to("tpu")
        errors.append((y.cpu() - x @ x).abs().max())
    assert errors[0] > 100 * errors[1]
    assert "options changed" in torch_tpu.recompilations()[-1]
    with pytest.raises(tpusim.BadInput, match="unknown target"):
        torch_tpu.configure(target="tpu-v9")


def test_pinned_batches_and_the_accelerator_api():
    (batch,) = torch.utils.data.DataLoader(torch.ones(2, 3), 2, pin_memory=True)
    y = batch.to(torch.accelerator.current_accelerator(), non_blocking=True) + 1
    torch.accelerator.synchronize()
    assert (launches(), y.to("cpu", non_blocking=True).sum()) == (1, 12)


@pytest.mark.parametrize("home", ["tpu", "cpu"])
def test_torch_compile(home):
    model, x = mlp(), torch.randn(5, 12)
    twin = copy.deepcopy(model).to(home)
    compiled = torch.compile(twin, backend="tpu")
    for step in range(3):
        torch_tpu.clear_metrics()
        for function, where in [(model, "cpu"), (compiled, home)]:
            function.zero_grad()
            function(x.to(where) + step / 2).square().mean().backward()
        for name in ("0.weight", "1.bias", "3.weight"):
            assert_close(twin.get_parameter(name).grad.cpu(), model.get_parameter(name).grad)
    assert_close(twin[1].running_mean.cpu(), model[1].running_mean)
    assert (launches() >= 2, torch_tpu.counter_value("UncachedCompile")) == (True, 0)
