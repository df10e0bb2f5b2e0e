"""Random graphs under random shardings, uneven ones too, agree with XLA:CPU on one device."""

import random

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec
from support import assert_close, seeds, simulate, spell
from test_random_graphs import RandomGraph, make_case

MESHES = [(2,), (4,), (2, 2), (8,), (2, 4), (4, 2), (2, 2, 2), (3,), (3, 2)]


def constrain(choose, mesh, x):
    dims = [[] for _ in x.shape]
    for axis in choose.sample(mesh.axis_names, len(mesh.axis_names)):
        if dims and choose.random() < 0.8:
            choose.choice(dims).append(axis)
    spec = [
        tuple(axes) or choose.choice([None, None, PartitionSpec.UNCONSTRAINED]) for axes in dims
    ]
    return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, PartitionSpec(*spec)))


class ShardedGraph(RandomGraph):
    def __init__(self, seed, inputs, mesh):
        super().__init__(seed, inputs)
        self.mesh, self.choose = mesh, random.Random(seed)

    def input(self, shape, dtype=None):
        x = super().input(shape, dtype)
        return constrain(self.choose, self.mesh, x) if self.choose.random() < 0.7 else x

    def take_step(self, x):
        super().take_step(x)
        if self.choose.random() < 0.3:
            self.values[-1] = constrain(self.choose, self.mesh, self.values[-1])
        return self.values[-1]


@pytest.mark.parametrize("seed", [seed for seed in seeds(110) if seed % 10 != 9])
def test_sharded_graphs_agree_with_xla(seed):
    function, inputs = make_case(seed)
    choose = random.Random(seed)
    shape = choose.choice(MESHES)
    mesh = AbstractMesh(shape, tuple("abc"[: len(shape)]))
    text = spell(
        choose.choice(["pretty", "generic"]),
        lambda *xs: ShardedGraph(seed, xs, mesh).build(),
        *inputs,
    )
    result = simulate(
        text, inputs, timing_needs_inputs=True, auto_shard=seed % 4 == 3 or "sdy.mesh" not in text,
        topology=f"{np.prod(shape)}:{choose.choice(['mesh', 'torus'])}",
        target=choose.choice(["tpu-v6e", "tpu-v4"]),
        set=choose.choice([{}, {"ici.latency_ns": 1, "ici.gb_per_s": 0.01}]),
    )  # fmt: skip
    assert_close(result.outputs, jax.jit(lambda *xs: function(*xs))(*inputs), 1e-4)
