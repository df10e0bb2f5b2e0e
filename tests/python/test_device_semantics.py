"""What PyTorch promises of any device, beyond the results of single operators."""

import copy
import gc
import pickle

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_support import F, Function, assert_close

import torch_tpu
import tpusim

pytestmark = pytest.mark.usefixtures("device")


def test_moving_a_model_keeps_its_parameters():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    model[1].weight = model[0].weight
    before = list(model.parameters())
    for place in ("tpu", "cpu"):
        after = list(model.to(place).parameters())
        assert [id(p) for p in after] == [id(p) for p in before]
        assert {p.device.type for p in before} == {place}


def test_a_failed_launch_leaves_other_tensors_alone():
    x = torch.ones(512, 512, dtype=torch.bfloat16).to("tpu")
    with torch_tpu.configure(set={"vmem.mib": 1 / 64}):
        earlier, product = x[0, :2] + 1, x @ x
        with pytest.raises(tpusim.BadInput, match=r"test_device_semantics.py:\d+"):
            torch_tpu.sync()
        assert (earlier.tolist(), (earlier * 2).tolist()) == ([2, 2], [4, 4])
    assert product[0, 0].item() == 512


def test_a_loop_that_reads_nothing_does_not_keep_its_batches():
    with torch_tpu.configure(set={"hbm.gib": 1 / 128}):
        total = torch.zeros((), device="tpu")
        for _ in range(80):
            total += torch.ones(2**16).to("tpu").sum()
        assert total.item() == 80 * 2**16


def test_a_dropped_result_is_not_left_for_the_garbage_collector():
    """It would be computed and stored, so that a graph depended on when the collector runs."""
    x = torch.ones(3, 5, dtype=torch.bfloat16).to("tpu")
    gc.disable()
    try:
        before = torch.tpu.memory_allocated()
        total = torch.cat([x.exp(), x.softmax(0)]).add_(1).logsumexp(0).sum()
        assert torch.tpu.memory_allocated() - before == total.nbytes
    finally:
        gc.enable()


def test_callers_of_one_program_each_get_their_own_lines():
    def first(x):
        return x.cosh()

    def second(x):
        return x.cosh()

    x = torch.ones(7, 13).to("tpu")
    for caller in (first, second, first):
        with torch_tpu.profile() as profile:
            caller(x).cpu()
        (kernel,) = profile.counters["kernels"]
        assert kernel["source"] == f"test_device_semantics.py:{caller.__code__.co_firstlineno + 1}"
    assert torch_tpu.counter_value("UncachedCompile") == 1


def test_signed_zeros_are_different_arguments():
    x = torch.ones(2).to("tpu")
    assert [x.copysign(zero).tolist() for zero in (0.0, -0.0)] == [[1, 1], [-1, -1]]
    assert [F.pad(x, (1, 0), value=zero)[0].signbit().item() for zero in (0.0, -0.0)] == [0, 1]


def test_logarithms_of_powers_are_whole():
    twos, tens = torch.arange(-126.0, 128), torch.arange(0.0, 11)
    assert (2**twos).to("tpu").log2().cpu().equal(twos)
    assert (10**tens).to("tpu").log10().cpu().equal(tens)


def test_a_call_that_only_its_values_make_right_is_no_fallback():
    x, counts = torch.arange(3.0).to("tpu"), torch.tensor([2, 0, 3]).to("tpu")
    assert x.repeat_interleave(counts, output_size=5).tolist() == [0, 0, 2, 2, 2]


def test_autocast_has_the_lists_of_cuda():
    x, labels = torch.ones(2, 4, dtype=torch.bfloat16).to("tpu"), torch.tensor([0, 1]).to("tpu")
    with torch.autocast("tpu"):
        wide = [F.rms_norm(x, [4]), F.interpolate(x[None, None], scale_factor=2, mode="bilinear")]
        wide += [
            F.multi_margin_loss(x, labels),
            x[0].vdot(x[0].float()),
            torch.linalg.matrix_norm(x),
        ]
        wide += [x.index_put((labels,), x.float())]
    assert {result.dtype for result in wide} == {torch.float32}


def test_generators_can_be_subclassed_and_copied():
    class Counting(torch.Generator):
        def __init__(self, device="cpu"):
            super().__init__(device)
            self.draws = 0

    assert [(type(g), g.device.type) for g in (Counting(), Counting("tpu"))] == [
        (Counting, "cpu"),
        (Counting, "tpu"),
    ]
    assert not isinstance(torch.Generator(), Counting)
    generator = torch.Generator("tpu").manual_seed(4)
    twins = [copy.copy(generator), pickle.loads(pickle.dumps(generator)), generator.clone_state()]
    first = torch.rand(3, device="tpu", generator=generator)
    for twin in twins:
        assert torch.rand(3, device=twin.device, generator=twin).equal(first)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_costs_its_products_and_saves_memory(is_reentrant):
    layers = [nn.Sequential(nn.Linear(32, 512), nn.Tanh(), nn.Linear(512, 32)) for _ in range(6)]
    model, x = nn.ModuleList(layers).to("tpu"), torch.randn(1024, 32).to("tpu").requires_grad_()

    def step(call):
        model.zero_grad()
        with torch_tpu.configure(set={"vmem.mib": 1}), torch_tpu.profile() as profile:
            y = x
            for layer in model:
                y = call(layer, y)
            y.square().sum().backward()
            del y
        counters = profile.counters
        return counters["mxu"]["useful_macs"], counters["hbm"]["peak_bytes"], model[0][0].bias.grad

    macs, peak, gradient = step(lambda layer, y: layer(y))
    more, less, same = step(lambda layer, y: checkpoint(layer, y, use_reentrant=is_reentrant))
    # Each layer's first product is made again. No gradient needs the result of its second.
    assert more - macs == 6 * 1024 * 32 * 512
    assert less < 0.6 * peak
    assert_close(same.cpu(), gradient.cpu())


def compiled(function):
    torch._dynamo.reset()
    return torch.compile(function, backend="tpu")


def test_compiled_results_on_the_cpu_keep_their_aliases_and_strides():
    def views(x):
        y = x * 2
        return x[1:, 2], y.T, y[1]

    x = torch.arange(24.0).view(4, 6)[1:, 1:]
    results = [function(x) for function in (compiled(views), views)]
    assert_close(*results, check_stride=True)
    column, whole, row = results[0]
    column.zero_()
    row.fill_(-1)
    assert (x[1:, 2].tolist(), whole[:, 1].tolist()) == ([0, 0], [-1] * 5)
    assert torch_tpu.counter_value("ExecuteTime") == 1


def test_a_compiled_write_on_the_cpu_counts_as_one():
    weight, x = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (weight * x).sum()
    compiled(lambda x: x.add_(1).sum())(x)
    assert x.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_compiled_model_on_the_cpu_may_name_its_device():
    def attend(x):
        with torch.autocast("cpu"):
            y = F.scaled_dot_product_attention(
                x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True
            )
        return checkpoint(
            lambda y: y.cpu() * torch.arange(8, device=y.device), y, use_reentrant=False
        )

    x = torch.randn(2, 4, 5, 8, requires_grad=True)
    results = [function(x) for function in (compiled(attend), attend)]
    gradients = [torch.autograd.grad(y.float().sum(), x) for y in results]
    assert_close(*results, rtol=0.05, atol=0.1)
    assert_close(*gradients, rtol=0.05, atol=0.5)


def test_a_compiled_branch_on_the_cpu_may_make_tensors():
    def choose(x):
        return torch.cond(x.sum() > 0, lambda x: x + torch.ones(3), torch.neg, (x,))

    assert compiled(choose)(torch.ones(3)).tolist() == [2, 2, 2]


def test_a_histogram_of_integers():
    x = torch.tensor([-1, 0, 3, 3, 4, 7, 8, 2], dtype=torch.int32)
    assert x.to("tpu").histc(4, 0, 7).tolist() == x.float().histc(4, 0, 7).tolist()


def test_a_number_must_fit_a_narrow_integer():
    x = torch.zeros(2, dtype=torch.int8).to("tpu")
    assert x.masked_fill(x == 0, -128).tolist() == [-128, -128]
    with pytest.raises(RuntimeError, match="without overflow"):
        x.masked_fill(x == 0, -200)


def test_one_example_may_serve_for_two_arguments():
    x = torch.ones(2)
    program = tpusim.compile(Function(torch.sub), (x, x))
    assert program.run(x * 5, x).outputs[0].tolist() == [4, 4]


def test_a_compiled_operator_on_the_cpu_may_have_a_side_effect():
    assert compiled(torch.linalg.cholesky)(torch.eye(2) * 4).tolist() == [[2, 0], [0, 2]]
