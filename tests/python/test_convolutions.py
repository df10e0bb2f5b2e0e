"""Convolutions, pooling and short axes: the values are XLA:CPU's, and no shape is a cliff."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_close, random_target, seeds, simulate, stablehlo

import tpusim


def normal(seed, *shapes):
    generator = np.random.default_rng(seed)
    return [generator.normal(size=shape).astype("f4") for shape in shapes]


def with_gradients(function):
    def both(*inputs):
        result, pull_back = jax.vjp(function, *inputs)
        return result, *pull_back(jnp.cos(result))

    return both


def check(function, inputs, **options):
    result = simulate(stablehlo(function, *inputs), inputs, **options)
    assert_close(result.outputs, jax.tree.leaves(jax.jit(function)(*inputs)), 1e-4)
    return result.counters


def time(function, *shapes, **options):
    arguments = [jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in shapes]
    return tpusim.compile(jax.jit(function), arguments, **options).time()


def cycles_over_stream(function, *shapes):
    """The time beside that of negating as many elements as the function reads and writes."""
    results = jax.eval_shape(function, *(jax.ShapeDtypeStruct(s, "bfloat16") for s in shapes))
    elements = sum(int(np.prod(shape)) for shape in (*shapes, results.shape))
    return time(function, *shapes)["cycles"] / time(jnp.negative, (elements // 2,))["cycles"]


@pytest.mark.parametrize("seed", seeds(24))
def test_a_random_convolution_and_its_gradients(seed):
    choose = random.Random(seed)
    spatial = "DHW"[-choose.choice([1, 2, 2, 3]) :]
    layouts = [
        choose.choice([two + spatial, two[0] + spatial + two[1], spatial + two[::-1]])
        for two in ("NC", "OI", "NC")
    ]
    groups, channels = choose.choice([1, 1, 1, 2, 6]), choose.choice([1, 1, 3, 9])
    sizes = {"N": choose.choice([1, 3]), "C": groups * channels, "I": channels}
    sizes["O"] = groups * choose.choice([1, 4, 20])
    longest = {1: 150, 2: 24, 3: 7}[len(spatial)]
    x = [sizes.get(d) or choose.randint(5, longest) for d in layouts[0]]
    w = [sizes.get(d) or choose.randint(1, 4) for d in layouts[1]]

    def pick(*choices):
        return choose.choices(choices, k=len(spatial))

    window = (
        pick(1, 1, 2, 3),
        pick((0, 3), (1, 1), (2, 2), (4, -1)),
        pick(1, 1, 2, 3),
        pick(1, 1, 2),
    )

    def convolve(x, w):
        return lax.conv_general_dilated(x, w / 4, *window, tuple(layouts), groups)

    flags = choose.choice([[], [], ["--no-fusion"]])
    check(with_gradients(convolve), normal(seed, x, w), flags=flags, **random_target(choose))


@pytest.mark.parametrize("seed", seeds(8))
def test_random_pooling_and_its_gradient(seed):
    choose = random.Random(seed)
    sizes, strides = (choose.choices([1, 2, 3], k=3) for _ in "ws")
    padding = [(choose.randrange(n), choose.randrange(n)) for n in sizes]
    start, combine = choose.choice([(0.0, lax.add), (-np.inf, lax.max), (np.inf, lax.min)])
    # Rounding makes ties, which the first element of a window must win.
    x = normal(seed, [choose.randint(3, 20) for _ in sizes])[0].round()

    def pool(x):
        return lax.reduce_window(x, start, combine, sizes, strides, padding)

    check(with_gradients(pool), [x], **random_target(choose))


def rotate_pairs(x, angles):
    even, odd = x[..., 0::2], x[..., 1::2]
    return jnp.stack([even * angles - odd, even + odd * angles], -1).reshape(x.shape)


def normalize_groups(x):
    groups = x.reshape(len(x), -1, x.shape[-1] // 4, 4)
    centred = groups - groups.mean((1, 3), keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean((1, 3), keepdims=True))


# A function, its shapes for values and for timing, and how many streams' time it may take.
SHORT_AXES = {
    "upsampling": (lambda x: x.repeat(2, 1).repeat(2, 2), [(3, 5, 70)], [(4096, 32, 32)], 2),
    "three channels": (lambda x: -x.mT, [(2, 3, 333)], [(32, 3, 50176)], 2),
    "every third": (lambda x: -x[:, 1::3], [(9, 400)], [(4096, 3072)], 2),
    "three of four": (lambda x: -x[::-1, 2::-1], [(999, 4)], [(1 << 21, 4)], 3),
    "resizing": (lambda x: x[..., np.arange(50) * 3 // 5], [(40, 30)], [(1 << 16, 30)], 5),
    "reversed": (lambda x: -x[:, ::-1], [(9, 777)], [(4096, 3001)], 2),
    "pairs": (rotate_pairs, [(3, 7, 66), (7, 33)], [(64, 512, 128), (512, 64)], 4),
    "groups": (normalize_groups, [(2, 300, 24)], [(32, 4096, 128)], 4),
}


@pytest.mark.parametrize("name", SHORT_AXES)
def test_short_and_strided_last_axes(name):
    function, small, large, most = SHORT_AXES[name]
    check(function, normal(0, *small))
    check(function, normal(0, *small), set={"vector.lanes": 16, "vmem.mib": 1 / 32})
    assert cycles_over_stream(function, *large) < most


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("channels", "taps", "stride"), [(1, 9, 1), (3, 7, 2), (8, 3, 1)])
def test_few_channels_cost_about_the_product_of_their_windows(layout, channels, taps, stride):
    def convolve(x, w):
        return lax.conv_general_dilated(
            x, w, (stride, stride), "SAME", dimension_numbers=(layout, "HWIO", layout)
        )

    x = [{"N": 16, "C": channels}.get(d, 224) for d in layout]
    depth = taps * taps * channels
    convolution = time(convolve, x, (taps, taps, channels, 64))
    product = time(jnp.dot, (16 * (224 // stride) ** 2, depth), (depth, 64))
    assert convolution["mxu"]["useful_macs"] == product["mxu"]["useful_macs"]
    assert convolution["cycles"] < 1.5 * product["cycles"]


@pytest.mark.parametrize(("taps", "stride"), [(2, 2), (3, 2), (4, 2), (1, 2), (5, 3)])
def test_a_transposed_convolution_multiplies_no_zeros(taps, stride):
    def upsample(x, w):
        return lax.conv_transpose(x, w, (stride, stride), "SAME")

    counters = check(upsample, normal(0, (2, 9, 8, 5), (taps, taps, 5, 7)))
    assert counters["mxu"]["useful_macs"] == 2 * 9 * 8 * 5 * taps * taps * 7
    # A long dimension may get one more position at its ends.
    counters = check(upsample, normal(0, (1, 40, 13, 2), (taps, taps, 2, 3)))
    assert counters["mxu"]["useful_macs"] <= 41 * 14 * 2 * taps * taps * 3


def test_rows_of_a_product_are_summed_block_by_block():
    def row_sums(x, w):
        return jnp.tanh(x @ w).sum(1)

    # The blocks cut all three dimensions, which is refused if one must stay whole.
    counters = check(row_sums, normal(0, (40, 70), (70, 300)), flags=["--blocks=16x24x32"])
    assert len(counters["kernels"]) == 1
    shapes = (2048, 8192), (8192, 8192)
    fused = time(row_sums, *shapes, flags=["--no-vmem-residency"])
    assert fused["hbm"]["write_bytes"] < 2048 * 8
    assert fused["cycles"] < 1.02 * time(jnp.dot, *shapes)["cycles"]
