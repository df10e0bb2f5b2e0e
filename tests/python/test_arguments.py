"""A run's arguments reach the inputs that the model would give them, or are refused."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import numpy as np
import pytest
import torch
from support import succeed
from torch_support import assert_close

import tpusim

A, B, C = (torch.full((4,), value) for value in (7.0, 2.0, 3.0))
X, Y = np.full(4, 7, np.float32), np.full(4, 2, np.float32)
SUBTRACT = """func.func @main(
    %x: tensor<4xf32> loc("pair['a']"), %y: tensor<4xf32> loc("pair['b']"))
    -> tensor<4xf32> {
  %0 = stablehlo.subtract %x, %y : tensor<4xf32>
  return %0 : tensor<4xf32>
}"""


class Nested(torch.nn.Module):
    def forward(self, tree, scale, dims, *, mode, shift):
        value = (tree["a"] - tree["more"][0]["z"]) / tree["more"][0]["y"] * scale + shift
        return value.flip(dims) if mode == "flip" else value


TREE = {"a": A, "more": [{"z": B, "y": C}]}
OPTIONS = {"mode": "flip", "shift": B}


@pytest.fixture(scope="module", params=["compiled", "saved", "from a .pt2"])
def nested(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    if request.param == "from a .pt2":
        torch.export.save(torch.export.export(Nested(), (TREE, 2, [0]), OPTIONS), folder / "m.pt2")
        succeed("tpuc", folder / "m.pt2", "-o", folder / "m.tpux")
        return tpusim.load(folder / "m.tpux")
    program = tpusim.compile(Nested(), (TREE, 2, [0]), OPTIONS)
    program.save(folder / "m.tpux")
    return program if request.param == "compiled" else tpusim.load(folder / "m.tpux")


def test_every_way_to_pass_the_same_arguments_agrees(nested):
    reordered = {"more": ({"y": C, "z": B},), "a": A}
    for result in (
        nested.run(reordered, 2, [0], **OPTIONS),
        nested.run(shift=B, dims=(0,), scale=2, tree=reordered),
        nested.run(A, B, C, B),
        nested.run(A, B, arg2=C, shift=B),
    ):
        assert_close(result.outputs[0], Nested()(TREE, 2, [0], **OPTIONS))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((TREE, 3), {}, "scale is 3, but the program was compiled for 2"),
        ((TREE, 2.0), {}, "scale is 2.0"),
        ((TREE, 2, [-1]), {}, r"dims\[0\] is -1"),
        ((TREE, 2, []), {}, "compiled without dims"),
        ((TREE, 2, [0, 0]), {}, r"compiled without dims\[1\]"),
        ((TREE, 2, [0], 5), {}, r"compiled without \*args\[3\]"),
        ((TREE,), {"mode": None}, "mode is None, but the program was compiled for 'flip'"),
        ((TREE | {"b": A},), {}, r"compiled without tree\['b'\]"),
        ((TREE | {"a": None},), {}, "'tree_a' is None, but must be a tensor"),
        ((TREE,), {"tree": TREE}, "given twice"),
        ((TREE,), {"max_cycle": 1}, "'max_cycle' is neither.*did you mean 'max_cycles'"),
        ((TREE,), {"shiftt": B}, "no input named 'shiftt'.*did you mean 'shift'"),
        ((TREE,), {"max_cycles": -1}, "must be positive"),
    ],
)
def test_other_arguments_are_refused(nested, args, kwargs, message):
    for launch in (nested.run, nested.time):
        with pytest.raises(tpusim.BadInput, match=message):
            launch(*args, **kwargs)


class Ratio(torch.nn.Module):
    def forward(self, top, bottom):
        return top / bottom


def test_an_order_that_has_two_readings_is_refused():
    program = tpusim.compile(Ratio(), kwargs={"bottom": B, "top": A})
    assert [spec.name for spec in program.inputs] == ["bottom", "top"]
    with pytest.raises(tpusim.BadInput, match="order is in doubt"):
        program.run(A, B)
    for result in (program.run(top=A, bottom=B), program.run({"top": A, "bottom": B})):
        assert torch.equal(result.outputs[0], A / B)


def test_a_number_can_replace_a_weight_but_is_never_rounded():
    class Noise(torch.nn.Module):
        def forward(self, x):
            return torch.rand_like(x)

    program = tpusim.compile(Noise(), (A,))
    by_number, by_tensor, default = (
        program.run(A, **seed).outputs[0]
        for seed in ({"random_seed": 5}, {"random_seed": torch.tensor(5)}, {})
    )
    assert torch.equal(by_number, by_tensor) and not torch.equal(by_number, default)
    with pytest.raises(tpusim.BadInput, match=r"2\.5, which i64 cannot hold"):
        program.run(A, random_seed=2.5)


class Point(NamedTuple):
    x: np.ndarray
    y: np.ndarray


@functools.partial(jax.tree_util.register_dataclass, data_fields=["point"], meta_fields=["power"])
@dataclasses.dataclass
class State:
    point: Point
    power: int


@functools.partial(jax.jit, static_argnums=(0,), static_argnames=("squash", "times"))
def step(times, state, params, unused=None, *, squash):
    return squash(
        (state.point.x - state.point.y) ** state.power * times / params["b"] + params["a"]
    )


def test_jax_has_static_arguments_and_containers_of_its_own(tmp_path):
    state, params, cos = State(Point(X, Y), 2), {"b": X, "a": Y}, jax.numpy.cos
    tpusim.compile(step, (3, state, params, None), {"squash": cos}).save(tmp_path / "m.tpux")
    program = tpusim.load(tmp_path / "m.tpux")
    for result in (
        program.run(3, state, params, None, squash=cos),
        program.run(params={"a": Y, "b": X}, state=state),
        program.run(X, Y, Y, X),
    ):
        np.testing.assert_allclose(result.outputs[0], step(3, state, params, squash=cos), rtol=1e-5)
    for changed, message in [
        ({"times": 4}, "times is 4"),
        ({"squash": jax.checkpoint(cos)}, "squash is <function cos"),
        ({"squash": jax.numpy.sin}, "squash is .*sin"),
        ({"state": State(Point(X, Y), 3)}, r"state \(its static part\) is \(3\)"),
        ({"unused": X}, "compiled for None"),
    ]:
        with pytest.raises(tpusim.BadInput, match=message):
            program.run(**{"state": state, "params": params} | changed)


def test_a_serialized_export_keeps_its_containers(tmp_path):
    function = jax.jit(lambda pair: pair["a"] - pair["b"])
    data = jax.export.export(function, platforms=["tpu"])({"a": X, "b": Y}).serialize()
    (tmp_path / "f.bin").write_bytes(data)
    for source in (data, tmp_path / "f.bin"):
        np.testing.assert_array_equal(
            tpusim.compile(source).run({"b": Y, "a": X}).outputs[0], X - Y
        )


def test_an_unused_argument_leaves_the_others_their_names():
    function = jax.jit(lambda table, unused, at: table[at])
    examples = X, Y, np.int32(0)
    exported = jax.export.export(function)(*examples)
    for program, name in [
        (tpusim.compile(function, examples), "unused"),
        (tpusim.compile(exported), "arg1"),
    ]:
        assert [spec.name for spec in program.inputs] == ["table", name, "at"]
        assert program.run([1, 2, 3, 4], Y, at=2).outputs == [3]


def test_typed_random_keys_go_anywhere_in_the_arguments():
    draw = jax.jit(lambda rngs: jax.vmap(lambda k: jax.random.bits(k, (3,), "uint32"))(rngs["all"]))
    keys = {"all": jax.random.split(jax.random.key(1), 2)}
    program = tpusim.compile(draw, (keys,))
    for given in (keys, keys["all"], jax.tree.map(jax.random.key_data, keys)):
        np.testing.assert_array_equal(program.run(given).outputs[0], draw(keys))
    with pytest.raises(tpusim.BadInput, match="key<rbg>"):
        program.run({"all": jax.random.split(jax.random.key(1, impl="rbg"), 2)})


def test_text_takes_a_dict_only_where_the_names_show_its_order():
    program = tpusim.compile(SUBTRACT)
    np.testing.assert_array_equal(program.run({"b": Y, "a": X}).outputs[0], X - Y)
    with pytest.raises(tpusim.BadInput, match=r"does not record which input the entry \['c'\]"):
        program.run({"c": Y, "a": X})
    with pytest.raises(tpusim.BadInput, match="3 inputs were given"):
        program.run(X, 2, Y)
    with pytest.raises(tpusim.BadInput, match="'settings' is neither"):
        program.time(settings={"hbm.gb_per_s": 1})


def test_a_stored_argument_gives_its_place_to_the_next(tmp_path):
    np.savez(tmp_path / "w.npz", top=X)
    program = tpusim.compile(Ratio(), (A, B), flags=[f"--weights={tmp_path / 'w.npz'}"])
    assert torch.equal(program.run(C).outputs[0], A / C)
    assert torch.equal(program.run(B, C).outputs[0], B / C)


def test_examples_are_refused_where_they_would_be_ignored():
    for source in (SUBTRACT, torch.export.export(Ratio(), (A, B))):
        with pytest.raises(tpusim.BadInput, match="only for a module or a jitted function"):
            tpusim.compile(source, args=(A, B))
