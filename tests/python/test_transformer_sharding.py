"""Sequences sharded over chips, and fused projections sharded by heads."""

import copy
import functools
import re

import jax
import jax.numpy as jnp
import jax_decoder as decoder
import pytest
import torch
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from support import assert_close, simulate, stablehlo, succeed
from test_collective_overlap import MESH, OFF, normal, on
from test_sharding import collectives_of
from torch import nn

import torch_tpu
import tpusim

TORCH_MESH = torch_tpu.Mesh(range(4), (4,), ("chips",))


def spec(array, *axes):
    return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=NamedSharding(MESH, P(*axes)))


def sliced(y):
    return y[..., :32], y[..., 32:48], y[..., 48:]


def split_twice(y):
    q, kv = jnp.split(y, [32], -1)
    return q, *jnp.split(kv, 2, -1)


def by_heads(y):
    return jnp.split(y.reshape(len(y), -1, 4), [8, 12], 1)


def stacked(y):
    return y.reshape(len(y), 3, 8, 4).transpose(1, 0, 2, 3)


def attend(take_apart, x, fused, bias, out):
    q, k, v = (t.reshape(len(x), -1, 4) for t in take_apart(x @ fused + bias))
    scores = jnp.einsum("qhgd,khd->hgqk", q.reshape(len(x), k.shape[1], -1, 4), k)
    return jnp.einsum("hgqk,khd->qhgd", jax.nn.softmax(scores), v).reshape(x.shape) @ out


def fused_case(columns):
    inputs = normal((6, 32), (32, columns), (columns,), (32, 32))
    axes = [(), (None, "chips"), ("chips",), ("chips",)]
    return inputs, [spec(array, *own) for array, own in zip(inputs, axes, strict=True)]


@pytest.mark.parametrize(
    ("take_apart", "columns", "trains"),
    [(sliced, 64, True), (split_twice, 64, False), (by_heads, 64, False), (stacked, 96, True)],
)
def test_a_fused_projection_is_sharded_by_heads(take_apart, columns, trains):
    inputs, specs = fused_case(columns)
    forward = functools.partial(attend, take_apart)
    function = jax.grad(lambda *xs: (forward(*xs) ** 2).sum(), (1, 2)) if trains else forward
    expected = jax.tree.leaves(jax.jit(function)(*inputs))
    text = stablehlo(function, *specs)
    best, xla = (
        simulate(text, inputs, flags=["--schedule", schedule]) for schedule in ("best", "xla")
    )
    assert_close(best.outputs, expected, 1e-5)
    assert_close(xla.outputs, expected, 1e-5)
    assert collectives_of(best.counters) == ["all_reduce"]
    assert len(collectives_of(xla.counters)) > 1


def test_segments_survive_collectives():
    def function(on, x, w):
        y = on(x @ on(w, None, "chips"), None, "chips")
        q, k, v = (on(t, None, "chips") for t in sliced(y))
        summed = on(on(x, None, "chips") @ on(w, "chips"), None, "chips")
        return on(y), on(y, "chips"), on(jnp.concatenate([q, v, k], 1), None, "chips") + summed

    inputs = normal((8, 32), (32, 64))
    result = simulate(stablehlo(functools.partial(function, on), *inputs), inputs)
    assert_close(result.outputs, function(lambda x, *_: x, *inputs), 1e-5)


def test_segments_survive_assembly_and_a_change_of_sharding(workspace):
    inputs, specs = fused_case(64)
    (workspace / "m.mlir").write_text(stablehlo(functools.partial(attend, sliced), *specs))
    succeed("tpuc", "m.mlir", "--matmul-precision", "highest", "--emit", "asm", "-o", "m.s")
    assembly = (workspace / "m.s").read_text()
    assert "f32[32,16] of [32,64] split [1,1,4,1,32,0,1,48,0]" in assembly
    succeed("tpuc", "m.s", "-o", "m.tpux")
    fused, doubling = tpusim.load("m.tpux"), tpusim.compile(jax.jit(lambda w: 2 * w), specs[1:2])
    device = tpusim.Device(topology=4)
    weight = device.put(inputs[1])
    for _ in range(2):
        result = fused.run(inputs[0], weight, *inputs[2:], device=device)
        assert_close([result.outputs[0].get()], [attend(sliced, *inputs)], 1e-5)
        assert_close([doubling.run(weight, device=device).outputs[0].get()], [2 * inputs[1]], 0)
    (workspace / "bad.s").write_text(assembly.replace("1,48,0]", "1,49,0]"))
    with pytest.raises(tpusim.BadInput, match="do not fit its shape"):
        tpusim.compile(workspace / "bad.s")


class Block(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        self.depth, self.sizes = depth, [width, width // 2, width // 2]
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)
        self.gate_up, self.down = nn.Linear(width, 4 * width), nn.Linear(2 * width, width)

    def forward(self, x):
        q, k, v = (
            t.unflatten(-1, (-1, self.depth)).transpose(1, 2)
            for t in self.qkv(self.norm(x)).split(self.sizes, -1)
        )
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        both = self.gate_up(self.norm(x))
        half = both.shape[-1] // 2
        return x + self.down(nn.functional.silu(both[..., :half]) * both[..., half:])


@pytest.mark.parametrize("style", ["tensor", "sequence"])
def test_a_pytorch_block_trains_without_an_exchange(device, style):
    torch.manual_seed(0)
    model, x = Block(32, 4), torch.randn(2, 24, 32)
    ours, given = copy.deepcopy(model).to(device), x.to(device)
    model(x).square().mean().backward()
    with (
        torch_tpu.configure(schedule="best"),
        torch_tpu.use_spmd(topology="2x2"),
        torch_tpu.profile() as profile,
    ):
        torch_tpu.mark_sharding(given, TORCH_MESH, (None, 0 if style == "sequence" else None, None))
        for layer in (ours.qkv, ours.gate_up) if style == "tensor" else ():
            torch_tpu.mark_sharding(layer.weight, TORCH_MESH, (0, None))
        ours(given).square().mean().backward()
        torch_tpu.sync()
    for got, want in zip(ours.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(got.grad.cpu(), want.grad, atol=1e-5, rtol=1e-4)
    found = collectives_of(profile.counters)
    assert "all_to_all" not in found
    assert ("all_gather" in found) == (style == "sequence")


def blocks_along_sequence(sizes, style, tokens, dtype, trains):
    forward = functools.partial(decoder.blocks, sizes)
    weights = decoder.described(sizes.blocks(), dtype, style, 4)
    x = jax.ShapeDtypeStruct((1, tokens, sizes.width), dtype)
    gradient = jax.grad(lambda w, x: (forward(w, x).astype(jnp.float32) ** 2).mean(), (0, 1))
    return gradient if trains else forward, (weights, spec(x, None, "chips") if style else x)


@pytest.mark.parametrize("style", ["data", "tensor"])
def test_a_sharded_sequence_gives_one_chips_gradients(style):
    sizes = decoder.Sizes(layers=1, width=32, hidden=40, heads=8, kv_heads=4)
    function, specs = blocks_along_sequence(sizes, style, 12, jnp.float32, True)
    leaves, tree = jax.tree.flatten(specs)
    arguments = tree.unflatten(normal(*(leaf.shape for leaf in leaves)))
    result = simulate(jax.jit(function), arguments, args=specs)
    assert_close(result.outputs, jax.tree.leaves(jax.jit(function)(*arguments)), 1e-5)


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        # Only keys and values are gathered.
        ("data", ["all_gather"] * 2),
        # As in Megatron, the norms and the residual sums are sharded along the sequence.
        ("tensor", ["all_gather"] * 2 + ["reduce_scatter"] * 2),
    ],
)
def test_a_sharded_sequence_needs_the_textbook_collectives(style, expected):
    sizes = decoder.Sizes(layers=1)
    function, specs = blocks_along_sequence(sizes, style, 2048, jnp.bfloat16, False)
    assert collectives_of(tpusim.compile(jax.jit(function), specs, flags=OFF).time()) == expected


def test_automatic_sharding_splits_a_long_sequence():
    sizes = decoder.Sizes(layers=1, width=512, hidden=512, heads=4, kv_heads=1)
    function, specs = blocks_along_sequence(sizes, None, 4096, jnp.bfloat16, False)
    program = tpusim.compile(jax.jit(function), specs, topology=4, auto_shard=True, flags=OFF)
    assert re.search(r"bf16\[1,4096,512\] +bf16\[1,1024,512\]", program.sharding)
    assert collectives_of(program.time()) == ["all_gather"] * 2
