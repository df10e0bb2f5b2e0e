"""Sharded JAX programs, and what the tools say about pods."""

import functools
import json
import random
import re

import jax
import jax.numpy as jnp
import jax_decoder as decoder
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from support import assert_close, fail, simulate, spell, stablehlo, succeed
from test_random_sharding import constrain

import tpusim
from bench.collectives import program

SIZES = decoder.Sizes(layers=1, width=64, hidden=104, heads=8, kv_heads=4, vocabulary=88)
MODELS = {
    "mlp": (decoder.mlp, SIZES.mlp(), (16, 64)),
    "block": (functools.partial(decoder.blocks, SIZES), SIZES.blocks(), (8, 6, 64)),
    "training": (
        functools.partial(decoder.adam_step, functools.partial(decoder.loss, SIZES)),
        [SIZES.decoder()] * 3,
        (8, 6),
    ),
}


@functools.cache
def case(name):
    """The function, its arguments, and its results on one device."""
    function, weights, shape = MODELS[name]
    generator = np.random.default_rng(0)

    def values(spec):
        return (generator.normal(size=spec.shape) / 8).astype(np.float32)

    weights = jax.tree.map(values, decoder.described(weights, np.float32, None, 1))
    x = generator.normal(size=shape).astype(np.float32)
    if name == "training":
        weights[2], x = jax.tree.map(np.abs, weights[2]), generator.integers(0, 88, shape, np.int32)
    return function, (weights, x), jax.tree.leaves(jax.jit(function)(weights, x))


def collectives_of(counters):
    names = (
        re.sub(r".*/|#.*", "", k["name"]) for k in counters["kernels"] if k["tier"] == "collective"
    )
    return sorted(name for name in names if name != "start")


@pytest.fixture(autouse=True)
def narrow_numbers():
    with jax.enable_x64(False):
        yield


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("style", "chips"),
    [("data", 2), ("data", 8), ("tensor", 4), ("tensor", 8), ("fully sharded", 4), (None, 8)],
)
def test_the_usual_shardings_give_one_chips_values(name, style, chips):
    function, arguments, expected = case(name)
    specs = [
        decoder.described(shapes, given.dtype, style, chips)
        for shapes, given in zip(MODELS[name][1:], (np.float32(0), arguments[1]), strict=True)
    ]
    result = simulate(
        jax.jit(function), arguments, args=specs, topology=chips, auto_shard=not style,
        set={"ici.latency_ns": 10},
    )  # fmt: skip
    assert result.counters["chips"] == chips
    assert_close(result.outputs, expected, 1e-5)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shape", [(2,), (2, 2), (2, 4), (2, 2, 2)])
def test_random_shardings_give_one_chips_values(name, shape):
    function, arguments, expected = case(name)
    mesh, choose = AbstractMesh(shape, tuple("abc"[: len(shape)])), random.Random(f"{name}{shape}")

    def sharded(*xs):
        anyhow = functools.partial(jax.tree.map, functools.partial(constrain, choose, mesh))
        return anyhow(function(*anyhow(xs)))

    assert_close(simulate(jax.jit(sharded), arguments, args=arguments).outputs, expected, 1e-5)


@pytest.mark.parametrize(
    ("style", "expected"),
    [("data", []), ("tensor", ["all_reduce"] * 2), ("fully sharded", ["all_gather"] * 9)],
)
def test_a_block_needs_the_textbook_collectives(style, expected):
    sizes = decoder.Sizes(layers=1, width=256, hidden=512, heads=8)
    specs = [decoder.described(s, jnp.bfloat16, style, 4) for s in (sizes.blocks(), (64, 128, 256))]
    function = jax.jit(functools.partial(decoder.blocks, sizes))
    counters = tpusim.compile(function, specs, flags=["--no-collective-overlap"]).time()
    assert collectives_of(counters) == expected


def test_gathering_weights_hides_behind_products():
    sizes = decoder.Sizes(layers=4, width=1024, hidden=1024)
    cycles = {}
    for style in ("data", "fully sharded"):
        specs = [decoder.described(s, jnp.bfloat16, style, 4) for s in (sizes.mlp(), (65536, 1024))]
        # Nothing can hide the start-up of the first gather.
        counters = tpusim.compile(jax.jit(decoder.mlp), specs, set={"ici.startup_ns": 0}).time()
        cycles[style] = counters["cycles"]
    busiest = max(link["utilization"] for link in counters["ici"]["links"]) * counters["cycles"]
    assert collectives_of(counters) == ["all_gather"] * 8
    assert counters["breakdown"]["ici"] < busiest / 4
    assert cycles["fully sharded"] - cycles["data"] < busiest / 2


def everything(a):
    a = lax.psum(a, "y") + lax.axis_index("x") + lax.pmax(a, ("y", "x"))
    a = lax.ppermute(a, "y", [(0, 1), (1, 3), (3, 0)])
    a = lax.all_to_all(lax.all_gather(a, "x", tiled=True), "y", 0, 1, tiled=True)
    return lax.psum_scatter(a, "x", tiled=True)


def ring_of_products(a):
    def step(_, pair):
        total, block = pair
        return total + a @ block.T @ block, lax.ppermute(
            block, "y", [(i, (i + 1) % 4) for i in range(4)]
        )

    return lax.fori_loop(0, 4, step, (a, a))[0]


def each_its_own(a):
    a = lax.fori_loop(0, lax.axis_index("y"), lambda _, v: v * 2, a)
    return lax.psum(
        lax.cond(lax.axis_index("x") == 0, jnp.sin, jnp.tanh, a),
        "y",
        axis_index_groups=[[0, 3], [1, 2]],
    )


def partly_manual(a):
    a = lax.with_sharding_constraint(a, P(None, "y"))
    return lax.psum(a @ a.T @ a, "x") + lax.axis_index("x")


@pytest.mark.parametrize("form", ["pretty", "generic"])
@pytest.mark.parametrize("body", [everything, ring_of_products, each_its_own, partly_manual])
def test_shard_map_matches_xla(body, form):
    mesh = jax.make_mesh((2, 4), ("x", "y"), (AxisType.Auto,) * 2)
    spec, names = (P("x"), {"x"}) if body is partly_manual else (P("x", "y"), {"x", "y"})
    mapped = jax.shard_map(
        body, mesh=mesh, in_specs=spec, out_specs=spec, axis_names=names, check_vma=False
    )

    def function(x):
        return mapped(x @ x).sum(0)

    x = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32) / 4
    assert_close(simulate(spell(form, function, x), [x]).outputs, [jax.jit(function)(x)], 1e-5)


def test_exports_with_explicit_axes_and_unused_arguments_keep_their_shardings():
    mesh = jax.make_mesh((2, 2), ("x", "y"), (AxisType.Explicit,) * 2)
    x = np.arange(64, dtype=np.float32).reshape(8, 8)
    function = jax.jit(lambda unused, v: jax.sharding.reshard(v.sum(0) * v, P("y")))
    with jax.set_mesh(mesh):
        placed = jax.device_put(x, P("x", "y"))
        exported = jax.export.export(function, platforms=["tpu"])(placed, placed)
        programs = [tpusim.compile(function, (placed, placed))]
    for compiled in [*programs, tpusim.compile(exported), tpusim.compile(exported.serialize())]:
        assert compiled.topology == "2x2:mesh"
        assert_close(compiled.run(x, x).outputs, [x.sum(0) * x])


def sharded_times(model, sizes, shape, chips):
    """In us: data parallel and tensor parallel by hand, and automatic."""
    function = decoder.mlp if model == "MLP" else functools.partial(decoder.blocks, sizes)
    weights = sizes.mlp() if model == "MLP" else sizes.blocks()
    times = []
    for style in ("data", "tensor", None):
        arguments = [decoder.described(s, jnp.bfloat16, style, chips) for s in (weights, shape)]
        program = tpusim.compile(jax.jit(function), arguments, topology=chips, auto_shard=not style)
        times.append(program.time()["time_us"])
    return times


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("MLP", (4, 1024)),
        ("MLP", (8192, 1024)),
        ("transformer", (4, 8, 1024)),
        ("transformer", (32, 256, 1024)),
    ],
)
def test_automatic_sharding_is_as_good_as_that_by_hand(model, shape):
    sizes = decoder.Sizes(layers=2, width=1024, hidden=8192, heads=8, kv_heads=4)
    data, tensor, automatic = sharded_times(model, sizes, shape, 4)
    assert (data < tensor) == (shape[0] > 4)
    assert automatic <= 1.1 * min(data, tensor)


def kinds_of(table):
    return [re.split(r"\s\s+", row)[-1] for row in table.splitlines()[2:]]


def test_automatic_sharding_fits_the_weights_into_hbm():
    sizes = decoder.Sizes(layers=32, width=1024, hidden=1024)
    specs = [decoder.described(s, jnp.bfloat16, None, 4) for s in (sizes.mlp(), (16384, 1024))]
    roomy, tight = (
        tpusim.compile(
            jax.jit(decoder.mlp), specs, topology=4, auto_shard=True, set={"hbm.gib": gib}
        )
        for gib in (1, 0.1)
    )
    assert kinds_of(roomy.sharding) == ["replicated"] * 64 + ["data", "(result)"]
    assert kinds_of(tight.sharding) == ["fully sharded"] * 64 + ["data", "(result)"]
    assert tight.time()["hbm"]["peak_bytes"] <= 0.1 * 2**30


def test_automatic_sharding_chooses_layer_by_layer():
    def function(x, narrow, wide, last):
        x = jnp.tanh(jnp.tanh(x @ narrow) @ narrow).mean(1)
        return jnp.tanh(x @ wide) @ last

    shapes = [(8, 16384, 256), (256, 256), (256, 65536), (65536, 256)]
    specs = [jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in shapes]
    compiled = tpusim.compile(jax.jit(function), specs, topology=8, auto_shard=True)
    assert kinds_of(compiled.sharding)[:4] == ["data", "replicated", "tensor", "tensor"]


def test_a_large_pod_times_a_training_step_as_all_its_chips_do():
    sizes = decoder.Sizes(layers=1, width=256, hidden=512, heads=4, kv_heads=2, vocabulary=512)
    step = functools.partial(decoder.adam_step, functools.partial(decoder.loss, sizes))
    state = [decoder.described(sizes.decoder(), jnp.bfloat16, "fully sharded", 16)] * 3
    tokens = decoder.described((16, 256), jnp.int32, "fully sharded", 16)
    compiled = tpusim.compile(jax.jit(step), (state, tokens), topology="4x4:torus")
    folded, full = compiled.time(), compiled.time(all_chips=True)
    assert (folded["simulated_chips"], full["simulated_chips"]) == (1, 16)
    assert folded["cycles"] == pytest.approx(full["cycles"], rel=0.01)
    assert (folded["ici"]["bytes"], folded["mxu"]["useful_macs"]) == (
        full["ici"]["bytes"],
        full["mxu"]["useful_macs"],
    )


@pytest.fixture
def product(workspace):
    """Its sum is split over eight chips."""
    mesh = AbstractMesh((8,), ("k",))
    specs = [
        jax.ShapeDtypeStruct((512, 512), jnp.float32, sharding=NamedSharding(mesh, spec))
        for spec in (P(None, "k"), P("k"))
    ]
    (workspace / "m.mlir").write_text(stablehlo(jnp.matmul, *specs))
    return workspace / "m.mlir"


def test_reports_show_each_chip_and_link(product, workspace):
    assert "f32[512,512]  f32[64,512]" in succeed("tpuc", product, "--topology", "2x4", "--report")
    summary = succeed(
        "tpusim", "run", "m.tpux", "--json", "c.json", "--trace", "t.json", "--html", "p.html"
    )
    counters = json.loads((workspace / "c.json").read_text())
    assert summary.startswith("8 x tpu-v6e (2x4:mesh)")
    assert [core["chip"] for core in counters["cores"]] == list(range(8))
    assert len(counters["ici"]["links"]) == 2 * (4 + 2 * 3)
    assert counters["mxu"]["useful_macs"] == 512**3
    assert 0 < counters["breakdown"]["ici"] < counters["cycles"]
    events = json.loads((workspace / "t.json").read_text())["traceEvents"]
    names = {event["args"]["name"] for event in events if event["name"].endswith("_name")}
    assert any("chip 7" in name for name in names)
    assert any("y+" in name for name in names)
    assert "y+" in (workspace / "p.html").read_text()


def test_a_pods_program_survives_its_assembly(product, workspace):
    succeed("tpuc", product, "--emit", "asm", "-o", "m.s")
    succeed("tpuc", "m.s", "-o", "again.tpux")
    x = np.random.default_rng(0).integers(-3, 4, (512, 512)).astype(np.float32)
    assert_close(tpusim.load("again.tpux").run(x, x).outputs, [x @ x], 0)


def test_one_chip_ignores_shardings(product):
    assert tpusim.compile(product, topology=1).time()["ici"]["bytes"] == 0


def test_a_model_too_large_for_its_slice_is_told_its_need(product):
    succeed("tpuc", product, "--set", "hbm.gib=0.001")
    assert re.search(
        r"needs [\d.]+ [MG]iB of HBM on each of its 8 chips", fail(2, "tpusim", "run", "m.tpux")
    )


def test_a_pod_without_shardings_is_warned_of():
    with pytest.warns(UserWarning, match="each chip runs all of it"):
        tpusim.compile(stablehlo(jnp.sin, np.ones(4, np.float32)), topology=2)


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("", "", {"topology": "2x2"}, "mesh has 8 chips, but the topology 2x2:mesh has 4"),
        ("", "", {"topology": "2x2x2"}, "has 3 axes, but tpu-v6e has 2"),
        ("", "", {"topology": "2*4"}, "not of the form 2x4"),
        ("", "", {"topology": 1}, "needs the 8 chips of its mesh"),
        ('[{"all"}, {}]', '[{"any"}, {}]', {}, "<text>:3: the mesh has no axis 'any'"),
        ('[{"all"}, {}]', '[{"all"}, {"all"}]', {}, "an axis stands twice"),
        ('[{"all"}, {}]', '[{"all"}]', {}, "expected 2 dimensions"),
        ('[{"all"}, {}]', "[{}, {}]", {}, "shapes around 'sdy.manual_computation' do not match"),
        ("[<@mesh", "[<@other", {}, "there is no mesh @other"),
        ("6, 7]]", "6, 8]]", {}, "names chip 8"),
        ("6, 7]]", "6, 6]]", {}, "must name each of the 8 chips once"),
        ("all_gather_dim = 0", "all_gather_dim = 1", {}, "invalid all_gather_dim"),
    ],
)
def test_bad_shardings_are_explained(old, new, options, message):
    with pytest.raises(tpusim.BadInput, match=re.escape(message)):
        tpusim.compile(program("all_gather", [range(8)], [4]).replace(old, new), **options)
