"""Kernels written in PyTorch, against plain PyTorch."""

import random
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from support import BIN, ROOT, scalar_share, seeds, simulate, succeed, tool
from torch import nn
from torch_support import assert_close

import torch_tpu
import tpusim
from tpusim import kernels as tk


def steps(x, *block):
    return [-(-size // n) for size, n in zip(x.shape, block, strict=False)]


TILE = tk.BlockSpec((8, 128), lambda i, j: (i, j))
HBM = tk.BlockSpec(memory_space="hbm")
SMEM = tk.BlockSpec(memory_space="smem")


@tk.kernel(
    out_shape=lambda x, y: x, grid=lambda x, y: steps(x, 8, 128), in_specs=TILE, out_specs=TILE,
    dimension_semantics=("parallel", "parallel"),
)  # fmt: skip
def add(x, y, out):
    out[...] = x[...] + y[...]


@tk.kernel(
    out_shape=lambda a, b: tk.Output((a.shape[0], b.shape[1]), a.dtype),
    grid=lambda a, b: (a.shape[0] // 32, b.shape[1] // 128, a.shape[1] // 128),
    in_specs=[
        tk.BlockSpec((32, 128), lambda i, j, k: (i, k)),
        tk.BlockSpec((128, 128), lambda i, j, k: (k, j)),
    ],
    out_specs=tk.BlockSpec((32, 128), lambda i, j, k: (i, j)),
    scratch_shapes=[tk.VMEM((32, 128), torch.float32)],
)
def matmul_relu(a, b, out, total):
    @tk.when(tk.program_id(2) == 0)
    def _():
        total[...] = 0

    total[...] += tk.dot(a[...], b[...])

    @tk.when(tk.program_id(2) == tk.num_programs(2) - 1)
    def _():
        out[...] = torch.relu(total[...])


@matmul_relu.backward
def _(gradient, out, a, b):
    passed = gradient * (out > 0)
    return passed @ b.T, a.T @ passed


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def check(kernel, reference, *inputs, tolerance=1e-4, **options):
    """On the simulator and on the CPU. Returns the counters."""
    expected = reference(*inputs)
    result = simulate(Calls(kernel), inputs, args=inputs, timing_needs_inputs=True, **options)
    for actual in (result.outputs, kernel(*inputs)):
        assert_close(as_list(actual), as_list(expected), rtol=tolerance, atol=tolerance)
    assert scalar_share(result.counters) == 0
    return result.counters


def as_list(value):
    return [value] if isinstance(value, torch.Tensor) else list(value)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8, torch.int64])
def test_add(dtype):
    x, y = (torch.rand(2, 20, 300) * 200).to(dtype)
    counters = check(add, torch.add, x, y, target="tpu-v4")
    assert [kernel["name"] for kernel in counters["kernels"]] == ["add"]


def test_matmul_with_an_activation():
    a, b = torch.randn(64, 256), torch.randn(256, 384)
    counters = check(matmul_relu, lambda a, b: torch.relu(a @ b), a, b)
    assert counters["mxu"]["useful_macs"] == 64 * 256 * 384
    assert counters["hbm"]["read_bytes"] == (2 * 3 * 2) * (32 + 128) * 128 * 4


def test_a_product_is_summed_in_place():
    program = tpusim.compile(Calls(matmul_relu), (torch.ones(64, 256), torch.ones(256, 384)))
    assert program.disassemble().count("v.loop") == 2  # To start the sum, and to finish it.


def test_block_sparse_matmul():
    @tk.kernel(
        out_shape=lambda *inputs: inputs[-1], grid=4, num_scalar_prefetch=2,
        in_specs=[tk.BlockSpec((None, 8, 128), lambda s, rows, columns: (s, 0, 0)),
                  tk.BlockSpec((128, 64), lambda s, rows, columns: (columns[s], 0)), HBM],
        out_specs=tk.BlockSpec((8, 64), lambda s, rows, columns: (rows[s], 0)),
        input_output_aliases={4: 0},
    )  # fmt: skip
    def sparse(rows, columns, blocks, x, _, out):
        step = tk.program_id(0)
        tk.when((step == 0) | (rows[step] != rows[(step - 1).clamp(min=0)]))(
            lambda: out.__setitem__(..., 0)
        )
        out[...] += blocks[...] @ x[...]

    def dense(rows, columns, blocks, x, _):
        matrix = torch.zeros(4, 8, 3, 128)
        matrix[rows, :, columns] = blocks
        return matrix.reshape(32, 384) @ x

    places = torch.tensor([0, 0, 2, 3]), torch.tensor([0, 2, 2, 1])
    check(sparse, dense, *places, torch.randn(4, 8, 128), torch.randn(384, 64), torch.zeros(32, 64))


def test_causal_attention_with_a_loop():
    whole = tk.BlockSpec((None, 96, 32), lambda head, i: (head, 0, 0))
    rows = tk.BlockSpec((None, 32, 32), lambda head, i: (head, i, 0))

    @tk.kernel(
        out_shape=lambda q, *_: q, grid=(2, 3), in_specs=[rows, whole, whole], out_specs=rows
    )
    def attend(q, k, v, out):
        position = tk.program_id(1) * 32 + torch.arange(32)[:, None]

        def step(j, state):
            peak, total, result = state
            scores = q[...] @ k[tk.ds(j * 32, 32)].T * 32**-0.5
            scores = scores.masked_fill(j * 32 + torch.arange(32) > position, -torch.inf)
            raised = torch.maximum(peak, scores.amax(1, keepdim=True))
            weights, fade = (scores - raised).exp(), (peak - raised).exp()
            result = result * fade + weights @ v[tk.ds(j * 32, 32)]
            return raised, total * fade + weights.sum(1, keepdim=True), result

        start = torch.full((32, 1), -1e30), torch.zeros(32, 1), torch.zeros(32, 32)
        _, total, result = tk.fori_loop(0, tk.program_id(1) + 1, step, start)
        out[...] = result / total

    def reference(*qkv):
        return nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)

    counters = check(attend, reference, *torch.randn(3, 2, 96, 32))
    assert counters["mxu"]["useful_macs"] == 2 * 6 * 2 * 32**3


def test_copies_scalars_and_several_outputs():
    @tk.kernel(
        out_shape=[tk.Output((8, 128), torch.float32), tk.Output((1,), torch.int64)],
        in_specs=[SMEM, HBM], out_specs=[None, SMEM],
        scratch_shapes=[tk.VMEM((2, 8, 128), torch.float32), tk.Semaphores((2,))],
    )  # fmt: skip
    def total(order, table, out, count, buffers, semaphores):
        def copy(i):
            return tk.make_async_copy(table.at[order[i]], buffers.at[i % 2], semaphores.at[i % 2])

        def step(i, seen):
            tk.when(i < 4)(lambda: copy(i + 1).start())
            copy(i).wait()
            out[...] += buffers[i % 2]
            return seen + order[i]

        out[...] = 0
        copy(0).start()
        count[0] = tk.fori_loop(0, 5, step, 0)

    def reference(order, table):
        return table[order].sum(0), order.sum()[None]

    check(total, reference, torch.tensor([3, 3, 0, 5, 1]), torch.randn(6, 8, 128))


def changed_in_place(x):
    y = x.clone()
    y[2:4] += 1
    y.T[5].zero_()
    return y


EXPRESSIONS = {
    "softmax": lambda x: torch.softmax(x, -1),
    "layer norm": lambda x: nn.functional.layer_norm(x, [40]),
    "activations": lambda x: nn.functional.gelu(x) * nn.functional.silu(x) + x.sigmoid().log1p(),
    "mask": lambda x: (x.tril() > 0) | x.isnan(),
    "in place": changed_in_place,
    "rearranged": lambda x: torch.cat([x.flip(0), x.roll(3, 1)]).reshape(8, 4, 40).transpose(0, 2),
    "einsum": lambda x: torch.einsum("abk,ack->abc", *[x.view(2, 8, 40)] * 2),
    "cumsum": lambda x: x.cumsum(1),
    "argmax": lambda x: x.argmax(1),
    "gather": lambda x: x.gather(1, (x.abs() * 9).long().clamp(max=39)),
    "total": lambda x: x.square().mean() * torch.tensor(3.0),
    "convolution": lambda x: nn.functional.conv1d(x[None], x[:, :6].reshape(2, 16, 3), padding=1),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expression(name):
    expression, x = EXPRESSIONS[name], torch.randn(16, 40)

    @tk.kernel(out_shape=expression(x))
    def body(x, out):
        out[...] = expression(x[...])

    check(body, expression, x)


@pytest.mark.parametrize("seed", seeds(12))
def test_random_reads_and_writes_that_overlap(seed):
    """Tensors share memory with their blocks only where no order of accesses can tell."""

    def program(refs, index, when):
        choose, values = random.Random(seed), []

        def place():
            rows, start = choose.choice([0, 0, 3, 8]), choose.choice([0, 0, 8, 4 * index])
            return choose.choice(refs), (slice(rows, rows + 8), tk.ds(start, 8))

        def write(ref, at, value, adds):
            ref[at] = value + ref[at] if adds else value

        for _ in range(24):
            kind = choose.random()
            if kind < 0.35 or not values:
                ref, at = place()
                values.append(ref[at])
            elif kind < 0.65:
                a, b = choose.choice(values[-4:]), choose.choice(values)
                values.append(choose.choice([a.T, a - b, a @ b / 4, a * b.amax(0), a.tanh()]))
            else:
                step = partial(write, *place(), choose.choice(values[-3:]), kind < 0.8)
                when(choose.choice([True, True, index == 1]))(step)

    @tk.kernel(out_shape=lambda *x: x, grid=2, input_output_aliases={0: 0, 1: 1})
    def shuffle(_, __, *outputs):
        program(outputs, tk.program_id(0), tk.when)

    inputs = tuple(torch.rand(2, 16, 16))
    actual = simulate(Calls(shuffle), inputs, args=inputs).outputs
    assert_close(actual, list(shuffle(*inputs)), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("compiled", [False, True])
def test_on_the_device_with_its_backward(device, compiled):
    def loss(layer, a, b):
        return layer(a * 2, b).square().mean()

    on_host = [torch.randn(shape, requires_grad=True) for shape in [(32, 128), (128, 128)]]
    inputs = [x.detach().to(device).requires_grad_() for x in on_host]
    function = torch.compile(loss, backend="tpu", fullgraph=True) if compiled else loss
    with torch_tpu.profile() as profile:
        actual = function(matmul_relu, *inputs)
        actual.backward()
    expected = loss(lambda a, b: torch.relu(a @ b), *on_host)
    expected.backward()
    assert_close(actual.cpu(), expected)
    assert_close([x.grad.cpu() for x in inputs], [x.grad for x in on_host], rtol=1e-4, atol=1e-4)
    assert any(kernel["name"].endswith("matmul_relu") for kernel in profile.counters["kernels"])


def test_an_exported_program_needs_no_source(workspace):
    x, y = torch.randn(2, 16, 256)
    torch.export.save(torch.export.export(Calls(lambda x, y: add(x, y) * 2), (x, y)), "model.pt2")
    environment = {"TPUSIM_PYTHON": sys.executable}
    subprocess.run([BIN / "tpuc", "model.pt2"], env=environment, check=True)
    assert_close(tpusim.load("model.tpux").run(x, y).outputs, [(x + y) * 2])


def leaks(x, out):
    kept = []
    tk.when(tk.program_id(0) == 0)(lambda: kept.append(x[...]))
    out[...] = kept[0]


TABLE = torch.ones(8, 128)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x, out: bool(tk.program_id(0)), "not known until the kernel runs; use when"),
        (lambda x, out: x[...] + TABLE, "pass it as an input"),
        (lambda x, out: x[9], "a dimension of 8 cannot be indexed"),
        (lambda x, out: torch.rand_like(x[...]), "unsupported random numbers"),
        (lambda x, out: torch.linalg.eigvalsh(x[:, :8]), "unsupported operator"),
        (leaks, "cannot leave its loop or branch"),
    ],
)
def test_a_mistake_in_the_body_has_its_line(body, message):
    with pytest.raises(tpusim.BadInput, match=rf"test_torch_kernels.py:\d+: .*{message}"):
        tk.kernel(out_shape=TABLE, grid=1)(body)(TABLE)


def test_mistakes_around_the_body(device):
    x = torch.ones(16, 128, device=device, requires_grad=True)
    with pytest.raises(tpusim.BadInput, match="has no backward"):
        add(x, x).sum().backward()
    with pytest.raises(tpusim.BadInput, match="2 inputs, but 1 block specs"):
        tk.kernel(out_shape=x, in_specs=[TILE])(leaks)(x, x)

    @tk.kernel(out_shape=TABLE, grid=(3, 1), in_specs=TILE)
    def beyond(x, out):
        out[...] = x[...]

    with pytest.raises(tpusim.BadInput, match=r"kernels.py:\d+.*input 0 is out of range"):
        tpusim.compile(Calls(beyond), (torch.ones(16, 128),))


def test_the_tutorial_has_todays_figures_and_its_gate_works(workspace):
    runpy.run_path(ROOT / "examples/tuning/export.py")["main"](workspace)
    page = (ROOT / "docs/guides/tuning.md").read_text()
    for version in ("naive", "deep", "square", "tuned"):
        counters = tpusim.compile(f"{version}.pt2", target="tpu-v5e").time()
        (row,) = (line for line in page.splitlines() if line.startswith(f"| `{version}`"))
        assert f"| {counters['time_us']:.0f} us | {counters['mxu']['utilization']:.0%} |" in row
        assert row.endswith("{bound} | {distance:.2f}x |".format(**counters["roofline"]))
    succeed("tpusim", "regress", "suite.toml", "--update")
    Path("square.pt2").replace("tuned.pt2")
    gate = tool("tpusim", "regress", "suite.toml")
    assert (gate.returncode, "slower" in gate.stdout) == (1, True)
