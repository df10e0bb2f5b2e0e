"""For each kind of advice, a test makes the change that it names, and sees the gain."""

import jax
import jax.numpy as jnp
import pytest
import torch
from jax import lax
from report_support import compiled, line_of, pallas_matmul, shape

import torch_tpu


def advice_of(counters, kind):
    return [advice for advice in counters["advice"] if advice["kind"] == kind]


def check_gain(kind, source, before, after):
    """The advice is the first, names the line, and has little left to gain after the change.

    The change gains at least half of what was promised, and hardly more.
    """
    before, after = before.time(), after.time()
    advice = before["advice"][0]
    assert (advice["kind"], advice["source"]) == (kind, source)
    assert 0.5 <= (before["cycles"] - after["cycles"]) / advice["gain"]["cycles"] <= 1.1
    left = [other for other in after["advice"] if other["change"] == advice["change"]]
    assert sum(other["gain"]["cycles"] for other in left) < advice["gain"]["cycles"] / 4
    assert advice["change"] in " ".join(before.summary.split())
    return advice


def product(a, b):
    return a @ b


PRODUCT = line_of(product, "@")


def test_padding():
    def layers(width):
        return compiled(repeated, shape(8192, width), shape(width, width))

    def repeated(x, weight):
        for _ in range(16):
            x = product(x, weight)
        return x

    advice = check_gain("padding", PRODUCT, layers(272), layers(256))
    assert "k = 272 and n = 272" in advice["finding"]


def test_a_layout_copy():
    def transposed(x, weight):
        return jnp.transpose(x, (2, 0, 1)), weight + 1

    def kept(x, weight):
        return x, weight + 1

    shapes = shape(64, 512, 512), shape(8, 128)
    before, after = (compiled(function, *shapes, donate=0) for function in (transposed, kept))
    check_gain("layout", line_of(transposed, "jnp.transpose"), before, after)


def test_a_fusion_that_a_barrier_prevents():
    def layer(barrier):
        return compiled(lambda a, b: jnp.tanh(barrier(product(a, b))), *shapes)

    shapes = shape(16384, 512), shape(512, 8192)
    advice = check_gain("fusion", PRODUCT, layer(lax.optimization_barrier), layer(lambda x: x))
    assert "an optimization barrier stands between them" in advice["finding"]


def test_attention_that_stores_its_scores():
    def attention(q, k, v):
        return jax.nn.dot_product_attention(q, k, v)

    before, after = (
        compiled(attention, *[shape(2, 2048, 8, 128)] * 3, schedule=s) for s in ("xla", "best")
    )
    check_gain("fusion", line_of(attention, "jax.nn"), before, after)


def test_f32_where_bf16_would_do():
    before, after = (
        compiled(product, shape(256, 8192, dtype=dtype), shape(8192, 8192, dtype=dtype))
        for dtype in (jnp.float32, jnp.bfloat16)
    )
    check_gain("precision", PRODUCT, before, after)


def test_extra_passes():
    matrix = shape(2048, 2048, dtype=jnp.float32)
    before, after = (
        compiled(product, matrix, matrix, matmul_precision=p) for p in ("highest", "default")
    )
    assert "6 passes" in check_gain("precision", PRODUCT, before, after)["finding"]


def test_weights_that_few_rows_use():
    def quantized(x, weight):
        return x @ weight.astype(x.dtype)

    before = compiled(product, shape(8, 8192), shape(8192, 8192))
    after = compiled(quantized, shape(8, 8192), shape(8192, 8192, dtype=jnp.int8))
    check_gain("quantization", PRODUCT, before, after)


def test_a_cache_that_could_be_donated():
    def append(cache, row):
        return cache.at[7].set(row)

    before, after = (compiled(append, shape(4096, 4096), shape(4096), donate=d) for d in ((), 0))
    advice = check_gain("donation", line_of(append, "cache.at"), before, after)
    assert "the input cache" in advice["finding"]
    peaks = [program.time()["hbm"]["peak_bytes"] for program in (before, after)]
    assert advice["gain"]["hbm_bytes"] == peaks[0] - peaks[1] == 2 * 4096 * 4096


def test_an_exposed_collective():
    mesh = jax.sharding.Mesh(jax.devices()[:4], ("x",))

    def by_depth(a, b):
        return lax.psum(a @ b, "x")

    def sharded(function, a, b, result):
        mapped = jax.shard_map(function, mesh=mesh, in_specs=(a, b), out_specs=result)
        return compiled(mapped, shape(4096, 2048), shape(2048, 4096))

    before = sharded(by_depth, jax.P(None, "x"), jax.P("x"), jax.P())
    after = sharded(product, jax.P("x"), jax.P(), jax.P("x"))
    check_gain("collective", line_of(by_depth, "psum"), before, after)


def test_activations_that_could_be_computed_again():
    def step(activation):
        def loss(weights, x):
            return (activation(product(x, weights[0])) @ weights[1]).astype(jnp.float32).var()

        return compiled(jax.grad(loss), (shape(512, 4096), shape(4096, 512)), shape(32768, 512))

    before, after = step(jax.nn.gelu), step(jax.checkpoint(jax.nn.gelu))
    advice = check_gain("rematerialization", PRODUCT, before, after)
    saved = before.time()["hbm"]["peak_bytes"] - after.time()["hbm"]["peak_bytes"]
    assert 0.5 <= saved / advice["gain"]["hbm_bytes"] <= 1.1


@pytest.mark.parametrize(
    ("blocks", "finding"), [((128, 128, 128), "too short"), ((256, 4096, 256), "fetches blocks")]
)
def test_the_blocks_of_a_custom_kernel(blocks, finding):
    before, after = (pallas_matmul(*sizes, size=4096) for sizes in (blocks, (1024, 512, 2048)))
    advice = check_gain("blocks", line_of(pallas_matmul, "pl.pallas_call"), before, after)
    assert finding in advice["finding"]


def test_work_on_the_scalar_unit():
    def double(x):
        return x * 2

    before, after = (compiled(double, shape(64, 128), flags=f) for f in (["--force-scalar"], []))
    check_gain("scalar", line_of(double, "x * 2"), before, after)


def test_a_recompilation():
    def steps(lengths):
        with torch_tpu.profile() as profile:
            for length in lengths:
                torch.ones(length, 11).to("tpu").sinh().cumsum(1).erf().cpu()
        return advice_of(profile.counters, "recompilation"), len(torch_tpu.recompilations())

    earlier = len(torch_tpu.recompilations())
    (advice,), changing = steps([21, 22, 23])
    assert advice["source"] == line_of(steps, "torch.ones")
    assert "float32[23, 11], before float32[22, 11]" in advice["finding"]
    assert advice["gain"]["host_seconds"] > 0
    assert (changing, steps([23, 23, 23])) == (earlier + 3, ([], changing))


def test_a_product_near_the_roofline_gets_no_advice_on_its_time():
    counters = compiled(product, shape(4096, 4096), shape(4096, 4096)).time()
    assert counters["advice"] == []
    assert "No waste was found" in counters.summary
