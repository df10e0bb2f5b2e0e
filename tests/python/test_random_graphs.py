"""Random JAX graphs: the fast tiers and the scalar tier each agree with XLA:CPU."""

import contextlib
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import FORMS, assert_close, random_target, scalar_share, seeds, simulate, spell

EXTENTS = [1, 1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 13, 17, 31, 37, 67, 131]
MOST_ELEMENTS = 20_000


class RandomGraph:
    """Builds the same graph whenever it is traced. Values are small, and integers stay exact."""

    def __init__(self, seed, inputs=None, *, is_oracle=False):
        self.random = random.Random(seed)
        self.dtype = self.random.choice(["float32"] * 5 + ["int32", "int8", "uint16", "int64"])
        self.is_real = self.dtype == "float32"
        self.given = inputs
        self.is_oracle = is_oracle
        self.specs = []
        self.depth = 0

    def build(self):
        values = [self.input(self.shape(self.random.randint(0, 4)))]
        self.values = values
        for _ in range(self.random.randint(1, 8)):
            self.take_step(values[-1])
        return [values[-1], *self.random.sample(values, self.random.randint(0, 1))]

    def take_step(self, x):
        x = x if self.random.random() < 0.75 else self.random.choice(self.values)
        step = self.random.choice([name for name in dir(self) if name.startswith("step_")])
        result = getattr(self, step)(x)
        if result is not None and 0 < result.size <= MOST_ELEMENTS:
            self.values.append(result.astype(self.dtype))
        return self.values[-1]

    def input(self, shape, dtype=None):
        self.specs.append((tuple(shape), dtype or self.dtype))
        return self.given[len(self.specs) - 1] if self.given else jnp.zeros(*self.specs[-1])

    def shape(self, rank, most=3000):
        while True:
            shape = self.random.choices(EXTENTS, k=rank)
            if np.prod(shape) <= most:
                return shape

    def axes(self, x, least=0):
        return self.random.sample(range(x.ndim), self.random.randint(min(least, x.ndim), x.ndim))

    def axis(self, x):
        return self.random.randrange(x.ndim)

    def step_binary(self, x):
        alike = [v for v in self.values if v.shape == x.shape]
        y = self.random.choice(alike)
        if self.random.random() < 0.6:
            y = self.input([self.random.choice([1, n, n]) for n in x.shape])
        return self.random.choice([jnp.add, jnp.subtract, jnp.multiply, jnp.maximum])(x, y)

    def step_unary(self, x):
        real = [jnp.tanh, jax.nn.sigmoid, jax.nn.relu, lambda v: jax.lax.erf(v) + jnp.abs(v)]
        whole = [jnp.invert, jnp.abs, lambda v: v // 3, lambda v: v >> 1, lambda v: v % 5]
        return self.random.choice(real if self.is_real else whole)(x)

    def step_mask(self, x):
        if x.ndim:
            rows, columns = (lax.broadcasted_iota("int32", x.shape, self.axis(x)) for _ in "rc")
            return jnp.where(rows + self.random.randint(0, 2) > columns, x, 1)
        return None

    def step_transpose(self, x):
        return jnp.transpose(x, self.random.sample(range(x.ndim), x.ndim))

    def step_reshape(self, x):
        shape, left = [], x.size
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= shape[-1]
        return x.reshape([*shape, left])

    def step_broadcast(self, x):
        axis = self.random.randint(0, x.ndim)
        shape = [*x.shape[:axis], self.random.choice(EXTENTS[:9]), *x.shape[axis:]]
        return jnp.broadcast_to(jnp.expand_dims(x, axis), shape) if x.ndim < 5 else None

    def step_slice(self, x):
        starts = [self.random.choice([0, self.random.randrange(n)]) for n in x.shape]
        strides = self.random.choices([1, 1, 1, 2, 3], k=x.ndim)
        return lax.rev(lax.slice(x, starts, x.shape, strides), self.axes(x)[:1])

    def step_pad(self, x):
        config = [
            (self.random.randint(-1 if n > 1 else 0, 2), self.random.randint(0, 2),
             self.random.choice([0, 0, 0, 1]))
            for n in x.shape
        ]  # fmt: skip
        return lax.pad(x, self.random.choice([np.array(3, self.dtype), self.input([])]), config)

    def step_concatenate(self, x):
        if x.ndim:
            axis = self.axis(x)
            other = self.input([3 if d == axis else n for d, n in enumerate(x.shape)])
            return jnp.concatenate(self.random.choices([x, x * 2, other], k=3), axis)
        return None

    def step_interleave(self, x):
        pieces = self.random.choices([x, x * 2, self.input(x.shape)], k=self.random.randint(2, 3))
        return jnp.stack(pieces, -1).reshape(*x.shape[:-1], -1)

    def step_difference(self, x):
        axis = self.axis(x) if x.ndim else None
        return jnp.diff(x, self.random.randint(1, 2), axis) if x.ndim else None

    def step_reduce(self, x):
        reduce = self.random.choice([jnp.sum, jnp.max, jnp.min])
        return reduce(x, self.axes(x, 1), keepdims=self.random.random() < 0.5)

    def step_argmax(self, x):
        # Of a fresh input, since rounding may order near ties either way.
        return x + jnp.argmax(self.input(x.shape), self.axis(x), keepdims=True) if x.ndim else None

    def step_parallel_scan(self, x):
        if not x.ndim:
            return None
        axis, reverse = self.axis(x), self.random.random() < 0.5
        if self.random.random() < 0.3:
            return lax.associative_scan(jnp.minimum, x, reverse, axis)
        return self.random.choice([lax.cumsum, lax.cummax])(x, axis, reverse)

    def step_sort_and_slice(self, x):
        if not x.ndim:
            return None
        axis = self.axis(x)
        first, last = sorted(self.random.choices(range(x.shape[axis]), k=2))
        return lax.slice_in_dim(jnp.sort(x, axis), first, last + 1, axis=axis)

    def step_sum_taps(self, x):
        """Gathers enough to become a kernel.take."""
        if not x.ndim or not x.size:
            return None
        axis, taps = self.axis(x), self.random.choice([2, 3, 11, 19])
        count = -(-MOST_ELEMENTS * x.shape[axis] // (x.size * taps))
        gathered = jnp.take(x, self.input([count, taps], "int32"), axis, mode="clip")
        weights = self.input([count, taps, *[1] * (x.ndim - axis - 1)])
        return (gathered * weights).sum(axis + 1)

    def step_pick_and_place(self, x):
        if x.ndim != 2 or not x.size:
            return None
        indices = self.input([x.shape[0], self.random.randint(1, 5)], "int32")
        picked = jnp.take_along_axis(x, indices, 1, mode="clip")
        return jax.vmap(lambda row, i, values: row.at[i].add(values))(x, indices, picked)

    def step_scatter_add(self, x):
        if not 0 < x.ndim < 4:
            return None
        indices = self.input([self.random.choice(EXTENTS)], "int32")
        if indices.size * x[0].size > MOST_ELEMENTS:
            return None
        return x.at[indices].add(self.input([indices.size, *x.shape[1:]]))

    def step_normalize(self, x):
        if self.is_real and x.ndim:
            axis = self.axis(x)
            if self.random.random() < 0.5:
                return jax.nn.softmax(jnp.tanh(x), axis)
            centred = x - x.mean(axis, keepdims=True)
            return centred * lax.rsqrt((centred * centred).mean(axis, keepdims=True) + 1)
        return None

    def step_dot(self, x):
        axes = self.axes(x, 1)
        split = self.random.randint(0, max(len(axes) - 1, 0))
        batch, summed = axes[:split], axes[split:]
        shape = [x.shape[d] for d in axes] + self.shape(self.random.randint(0, 2), 140)
        if np.prod(shape) > MOST_ELEMENTS or x.size * np.prod(shape[len(axes) :]) > 200_000:
            return None
        order = self.random.sample(range(len(shape)), len(shape))
        y = self.input([shape[d] for d in order])
        places = [order.index(d) for d in range(len(axes))]
        numbers = (summed, places[split:]), (batch, places[:split])
        if self.random.random() < 0.3:
            x, y, numbers = y, x, tuple(pair[::-1] for pair in numbers)
        product = lax.dot_general(x, y, numbers)
        return product / (x.size * y.size / product.size) ** 0.25 if self.is_real else product

    def step_ragged_dot(self, x):
        """Some groups are empty, and the last may stop short of the last row or pass it."""
        if not 2 <= x.ndim <= 3 or x.size > 3000:
            return None
        x = x.reshape(len(x), -1)
        ragged, summed = self.random.sample(range(2), 2)
        groups, columns = self.random.choice(EXTENTS[:7]), self.random.choice(EXTENTS[:13])
        sizes = self.input([groups], "int32") % (2 * x.shape[ragged] // groups + 2)
        if self.random.random() < 0.5:
            y, grouped = self.input([groups, x.shape[summed], columns]), [0]
        else:
            y, grouped, summed = self.input([columns, x.shape[ragged]]), [], ragged
        numbers = lax.RaggedDotDimensionNumbers((([summed], [1]), ([], [])), [ragged], grouped)
        # XLA:CPU multiplies each row by every group, and so spreads a NaN further.
        x, y = jnp.nan_to_num(x, posinf=1, neginf=1), jnp.nan_to_num(y, posinf=1, neginf=1)
        if self.is_real and self.random.random() < 0.4:
            y = self.input(y.shape, "int8").astype(x.dtype) * jnp.tanh(y[..., :1, :]) / 64
        elif self.is_real and self.random.random() < 0.5:
            scales = jnp.tanh(y)
            for axis in (-2, -1):
                step = self.random.choice([1, 2, 5, 32])
                coarse = lax.slice_in_dim(scales, 0, None, step, axis)
                scales = lax.slice_in_dim(coarse.repeat(step, axis), 0, y.shape[axis], axis=axis)
            kind = self.random.choice(["int4", "float8_e4m3fn"])
            y = (self.input(y.shape, "int8") % 8).astype(kind).astype(x.dtype) * scales / 8
        product = lax.ragged_dot_general(x, y, sizes, numbers)
        return product / x.shape[summed] ** 0.5 if self.is_real else product

    def step_quantized_dot(self, x):
        """Weights of 4 bits or of fp8, or packed in pairs, with scales for groups of rows."""
        if not self.is_real or x.ndim == 0 or x.shape[-1] > 200:
            return None
        depth, width = x.shape[-1], self.random.choice(EXTENTS)
        kind = self.random.choice(["int4", "uint4", "float8_e4m3fn", "float8_e5m2", "pairs"])
        if kind == "pairs":
            packed = self.input([width, (depth + 1) // 2], "uint8")
            halves = jnp.stack(self.random.sample([packed & 15, packed >> 4], 2), -1)
            weights = halves.reshape(width, -1)[:, :depth].T
        else:
            weights = self.input([depth, width], kind)
        groups = self.random.choice([n for n in range(1, depth + 1) if depth % n == 0])
        # An infinite scale gives NaN before the sum, but infinity after it.
        scales = jnp.tanh(self.input([groups, 1, width]))
        weights = weights.astype(x.dtype).reshape(groups, -1, width) * scales
        return x @ weights.reshape(depth, width) / (16 * depth**0.5)

    def step_attention(self, x):
        if self.is_real and x.ndim >= 2 and x.size < 2000:
            keys, values = (self.input([*x.shape[:-2], 19, x.shape[-1]]) for _ in "kv")
            return jax.nn.softmax(jnp.tanh(x) @ keys.mT) @ values
        return None

    def step_convolve(self, x):
        if not self.is_real or not 3 <= x.ndim <= 4 or x.size > 3000:
            return None
        spatial = "HW"[: x.ndim - 2]
        layouts = ["".join(self.random.sample(s + spatial, x.ndim)) for s in ("NC", "OI", "NC")]
        channels = x.shape[layouts[0].index("C")]
        groups = self.random.choice([1, 1, channels, 2 - channels % 2])
        sizes = {"O": groups * self.random.choice([1, 2, 5]), "I": channels // groups}
        kernel = self.input([sizes.get(d) or self.random.randint(1, 3) for d in layouts[1]])

        def pick(*choices):
            return self.random.choices(choices, k=len(spatial))

        strides, padding = pick(1, 1, 2, 3), pick((2, 2), (2, 2), (4, 1), (0, 4))
        dilations, kernel_dilations = pick(1, 1, 1, 2), pick(1, 1, 2)
        if max(dilations) > 1:
            # We skip a dilated input's zeros, as PyTorch does, so an infinite tap makes no NaN.
            kernel = jnp.nan_to_num(kernel, posinf=1, neginf=-1)
        if self.is_oracle:
            # The specification pads with zeros, which an infinite tap turns into NaNs. XLA:CPU
            # does so only for some shapes, unless the zeros are spelled out.
            order = [d for d in layouts[1] if d in spatial]
            edges = {d: (*padding[i], dilations[i] - 1) for i, d in enumerate(order)}
            x = lax.pad(x, np.float32(0), [edges.get(d, (0, 0, 0)) for d in layouts[0]])
            x, padding, dilations = lax.optimization_barrier(x), "VALID", None
        kernel = kernel / (kernel.size / sizes["O"]) ** 0.5
        return lax.conv_general_dilated(
            x, kernel, strides, padding, dilations, kernel_dilations, tuple(layouts), groups
        )

    def step_pool(self, x):
        if not 1 <= x.ndim <= 4:
            return None
        window, strides = (self.random.choices([1, 1, 2, 3], k=x.ndim) for _ in "ws")
        lowest = -np.inf if self.is_real else np.iinfo(self.dtype).min
        init, combine = self.random.choice([(0, lax.add), (lowest, lax.max)])
        return lax.reduce_window(x, np.array(init, self.dtype), combine, window, strides, "SAME")

    def step_take(self, x):
        indices = self.input(self.shape(self.random.randint(0, 2), 20), "int32")
        return jnp.take(x, indices, self.axis(x), mode="clip") if 0 < x.ndim < 4 else None

    def step_dynamic_slice(self, x):
        starts = [self.input([], "int32") for _ in x.shape]
        sizes = [self.random.choice([n, self.random.randint(1, n)]) for n in x.shape]
        if self.random.random() < 0.5:
            return lax.dynamic_slice(x, starts, sizes)
        return lax.dynamic_update_slice(x, self.input(sizes), starts)

    def step_update(self, x):
        """Writes a part of `x`, from a part of itself, another value or a constant."""
        sizes = [self.random.choice([n, self.random.randint(1, n)]) for n in x.shape]

        def part():
            starts = [self.random.randint(0, n - m) for n, m in zip(x.shape, sizes, strict=True)]
            return tuple(slice(a, a + m) for a, m in zip(starts, sizes, strict=True))

        source = self.random.choice([v for v in self.values if v.shape == x.shape] + [x])[part()]
        source = self.random.choice([source, source * 2, jnp.full_like(source, 5)])
        return lax.dynamic_update_slice(x, source, [s.start for s in part()])

    def step_update_again(self, x):
        """Changes a tensor as a whole between two updates, as PyTorch's in-place code does."""
        x = self.step_update(x)
        changes = [jnp.flip, jnp.transpose, jnp.negative, lambda v: jnp.full_like(v, v.max())]
        return self.step_update(self.random.choice(changes)(x).reshape(x.shape))

    def step_barrier(self, x):
        return lax.optimization_barrier((x, self.random.choice(self.values)))[0]

    def step_scatter(self, x):
        if not 0 < x.ndim < 4:
            return None
        rows = x.at[self.input([self.random.choice(EXTENTS[:12])], "int32") % (len(x) + 2)]
        updates = self.input(rows.get().shape)
        return self.random.choice([rows.add, rows.max, rows.min])(updates)

    def step_sort(self, x):
        if x.ndim == 0 or x.size > 1000:
            return None
        if self.random.random() < 0.5:
            return lax.top_k(x, self.random.randint(1, x.shape[-1]))[0]
        return lax.sort((self.input(x.shape, "int8"), x), self.axis(x))[1]

    def step_cumulate(self, x):
        cumulate = self.random.choice([lax.cumsum, lax.cummax])
        return cumulate(x, self.axis(x), self.random.random() < 0.3) if x.ndim else None

    def inner_graph(self, x):
        """A few steps, from `x` and outer values, to something like `x`."""
        outer, y = self.values, x
        self.values, self.depth = [*outer, x], self.depth + 1
        for _ in range(self.random.randint(0, 2)):
            y = self.take_step(y)
        self.values, self.depth = outer, self.depth - 1
        y = jnp.resize(y, x.shape)
        return jnp.tanh(y) if self.is_real else y

    def step_loop(self, x):
        if self.depth > 1 or x.size > 2000:
            return None

        def body(i, state):
            state = [self.inner_graph(state[0]), state[1] + i.astype(self.dtype), state[0]]
            return self.random.sample(state, 3)

        trips = np.int32(self.random.randint(0, 3))
        return sum(lax.fori_loop(np.int32(0), trips, body, [x, self.input(x.shape), x])[:2])

    def step_scan(self, x):
        if self.depth > 1 or x.ndim == 0 or len(x) > 8:
            return None
        last, rows = lax.scan(
            lambda carry, row: (self.inner_graph(carry + row), carry),
            x[0], x, reverse=self.random.random() < 0.3,
        )  # fmt: skip
        return rows + last

    def step_layers(self, x):
        """A scan over stacked weights that also updates a stack of caches."""
        if self.depth > 1 or x.size > 3000:
            return None

        def layer(carry, slices):
            weight, cache = slices
            cache = lax.dynamic_update_slice(cache, carry[None], [1] + [0] * x.ndim)
            return self.inner_graph(carry * weight) + cache[0], cache

        stacks = self.input([3, *x.shape]), self.input([3, 2, *x.shape])
        last, caches = lax.scan(layer, x, stacks)
        return last + caches[self.random.randrange(3), 1]

    def step_branch(self, x):
        if self.depth > 1:
            return None
        branches = [lambda v: self.inner_graph(v) for _ in range(self.random.randint(2, 3))]
        return lax.switch(self.input([], "int32") % 3, branches, x)


class GraphWithEmptyTensors(RandomGraph):
    def shape(self, rank, most=3000):
        return [self.random.choice([0, extent]) for extent in super().shape(rank, most)]

    def take_step(self, x):
        step = self.random.choice([name for name in dir(self) if name.startswith("step_")])
        with contextlib.suppress(ArithmeticError, LookupError, TypeError, ValueError):
            result = getattr(self, step)(x)
            if result is not None and result.size <= MOST_ELEMENTS:
                self.values.append(result.astype(self.dtype))
        return self.values[-1]


def make_case(seed):
    kind = GraphWithEmptyTensors if seed % 10 == 9 else RandomGraph
    probe = kind(seed)
    jax.eval_shape(probe.build)
    generator = np.random.default_rng(seed)
    inputs = [
        (generator.normal(size=shape) if dtype == "float32" else generator.integers(-9, 99, shape))
        .astype(dtype)
        for shape, dtype in probe.specs
    ]  # fmt: skip
    return lambda *xs, **options: kind(seed, xs, **options).build(), inputs


def spoil(inputs, choose):
    """Puts a NaN or an infinity or two into about half of the real inputs."""
    for array in inputs:
        if array.dtype == np.float32 and array.size and choose.random() < 0.5:
            for _ in range(choose.randint(1, 2)):
                array.flat[choose.randrange(array.size)] = choose.choice([np.nan, np.inf, -np.inf])


@pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
@pytest.mark.parametrize("seed", seeds(120))
def test_tiers_agree_with_xla(seed):
    function, inputs = make_case(seed)
    choose = random.Random(seed)
    if choose.random() < 0.5:
        spoil(inputs, choose)
    donated = {"donate_argnums": [i for i in range(len(inputs)) if choose.random() < 0.5]}
    text = spell(choose.choice(["pretty", *FORMS]), function, *inputs, **donated)
    if "constant({...})" in text:
        text = spell("pretty", function, *inputs, **donated)
    expected = jax.jit(lambda *xs: function(*xs, is_oracle=True))(*inputs)
    options = random_target(choose) | {"timing_needs_inputs": True}

    fast = simulate(text, inputs, **options)
    assert_close(fast.outputs, expected, 1e-4)
    # A program that has nothing to write has no kernel, and counts as scalar.
    assert scalar_share(fast.counters) == 0 or fast.counters["hbm"]["write_bytes"] == 0
    other = [["--force-scalar"], ["--no-fusion", "--no-vmem-residency"]][seed % 3 // 2]
    assert_close(simulate(text, inputs, flags=other, **options).outputs, expected, 1e-4)
