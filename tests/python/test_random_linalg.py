"""Random graphs of linalg, tensor and scf agree with mlir-runner."""

import json
import math
import random

import pytest
from linalg_support import check
from support import random_target, scalar_share, seeds, tensor_type

EXTENTS = [1, 2, 3, 4, 5, 7, 13, 31]
MOST_ELEMENTS = 4000


class RandomProgram:
    """Values are (name, shape) pairs, all of one element type."""

    def __init__(self, choose):
        self.choose = choose
        self.element = choose.choice(["f32", "f32", "i32", "i8", "i64"])
        self.is_real = self.element == "f32"
        self.inputs, self.lines, self.depth = [], [], 0
        self.values = [self.input(choose.choices(EXTENTS[:7], k=choose.randint(0, 3)))]
        for _ in range(choose.randint(2, 7)):
            self.take_step()

    def take_step(self):
        x = self.choose.choice([self.values[-1]] * 2 + [self.choose.choice(self.values)])
        step = self.choose.choice([name for name in dir(self) if name.startswith("step_")])
        result = getattr(self, step)(x, x[1])
        if result and math.prod(result[1]) <= MOST_ELEMENTS and len(result[1]) < 5:
            self.values.append(result)

    def type(self, shape):
        return tensor_type(shape, self.element)

    def input(self, shape):
        self.inputs.append((shape, self.element))
        return f"%x{len(self.inputs) - 1}", shape

    def like(self, shape):
        return self.choose.choice([v for v in self.values if v[1] == shape] or [self.input(shape)])

    def emit(self, text, shape):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}", shape

    def arithmetic(self):
        real, whole = ["addf", "subf", "maximumf", "minimumf"], ["addi", "muli", "xori", "maxui"]
        return "arith." + self.choose.choice(real if self.is_real else whole)

    def step_binary(self, x, shape):
        return self.emit(
            f"{self.arithmetic()} {x[0]}, {self.like(shape)[0]} : {self.type(shape)}", shape
        )

    def step_generic(self, x, shape):
        extents = [*shape, *self.choose.choices(EXTENTS[:6], k=self.choose.randint(0, 1))]
        loops = range(len(extents))
        extra = list(loops[len(shape) :])
        read = self.choose.sample(loops[: len(shape)], self.choose.randint(0, len(shape))) + extra
        kept = self.choose.sample(loops, self.choose.randint(0, len(extents)))
        y, init = (self.like([extents[d] for d in dims]) for dims in (read, kept))
        odd = [
            self.choose.choice([f"d{d}"] * 4 + [f"d{d} floordiv 2", f"d{d} mod 3"]) for d in read
        ]
        indices = [[f"d{d}" for d in loops[: len(shape)]], odd, [f"d{d}" for d in kept]]
        if any(index != f"d{d}" for index, d in zip(odd, read, strict=True)) and not set(
            extra
        ) <= set(kept):
            indices[1] = [f"d{d}" for d in read]
        names = ", ".join(f"d{d}" for d in loops)
        maps = ", ".join(f"affine_map<({names}) -> ({', '.join(each)})>" for each in indices)
        kinds = json.dumps(["parallel" if d in kept else "reduction" for d in loops])
        e, t = self.element, self.type(init[1])
        term = self.choose.choice(
            [self.arithmetic(), "arith.mulf" if self.is_real else "arith.muli"]
        )
        result = self.emit(f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = {kinds}}}
            ins({x[0]}, {y[0]} : {self.type(shape)}, {self.type(y[1])}) outs({init[0]} : {t}) {{
              ^bb0(%a: {e}, %b: {e}, %c: {e}):
                %p = {term} %a, %b : {e}
                %s = {self.arithmetic()} %c, %p : {e}
                linalg.yield %s : {e}
            }} -> {t}""", init[1])  # fmt: skip
        # Bounded values keep rounding errors small.
        return self.emit(f"math.atan {result[0]} : {t}", init[1]) if self.is_real else result

    def step_transpose(self, x, shape):
        order = self.choose.sample(range(len(shape)), len(shape))
        name, new = self.like([shape[d] for d in order])
        operands = f"ins({x[0]} : {self.type(shape)}) outs({name} : {self.type(new)})"
        return shape and self.emit(f"linalg.transpose {operands} permutation = {order}", new)

    def step_flatten(self, x, shape):
        new, groups = [math.prod(shape)], [list(range(len(shape)))]
        types = f"{self.type(shape)} into {self.type(new)}"
        return len(shape) > 1 and self.emit(f"tensor.collapse_shape {x[0]} {groups} : {types}", new)

    def step_slice(self, x, shape):
        starts = [self.choose.randrange(n) // 2 for n in shape]
        steps = self.choose.choices([1, 1, 2], k=len(shape))
        new = [len(range(*bounds)) for bounds in zip(starts, shape, steps, strict=True)]
        where, whole, part = f"{starts} {new} {steps}", self.type(shape), self.type(new)
        if self.choose.random() < 0.5:
            return self.emit(f"tensor.extract_slice {x[0]}{where} : {whole} to {part}", new)
        source = self.like(new)[0]
        return self.emit(
            f"tensor.insert_slice {source} into {x[0]}{where} : {part} into {whole}", shape
        )

    def step_pad(self, x, shape):
        if not shape:
            return None
        low, high = (self.choose.choices([0, 0, 1, 2], k=len(shape)) for _ in "lh")
        new = [sum(parts) for parts in zip(low, shape, high, strict=True)]
        filler = self.emit(f"arith.constant {'2.0' if self.is_real else 2} : {self.element}", [])[0]
        index = ", ".join(f"%i{d}: index" for d in range(len(shape)))
        region = f"{{ ^bb0({index}): tensor.yield {filler} : {self.element} }}"
        types = f"{self.type(shape)} to {self.type(new)}"
        return self.emit(f"tensor.pad {x[0]} low{low} high{high} {region} : {types}", new)

    def step_loop(self, x, shape):
        if self.depth > 1:
            return None
        bounds = [
            self.emit(f"arith.constant {n} : index", [])[0]
            for n in (0, self.choose.randint(0, 3), 1)
        ]
        number, t, outer = len(self.lines), self.type(shape), self.values
        a, b = (f"%a{number}", shape), (f"%b{number}", shape)
        self.lines.append(
            f"%v{number}:2 = scf.for %n{number} = {bounds[0]} to {bounds[1]} step {bounds[2]} "
            f"iter_args({a[0]} = {x[0]}, {b[0]} = {self.like(shape)[0]}) -> ({t}, {t}) {{"
        )
        self.values, self.depth = [*outer, b, a], self.depth + 1
        for _ in range(3):
            self.take_step()
        alike = [name for name, its_shape in self.values if its_shape == shape]
        # Upstream's bufferizer lets a value that is yielded twice share one buffer, wrongly.
        first = f"bufferization.alloc_tensor() copy({self.choose.choice(alike)}) : {t}"
        self.lines.append(
            f"%first{number} = {first}\nscf.yield %first{number}, {alike[-1]} : {t}, {t} }}"
        )
        self.values, self.depth = [*outer, (f"%v{number}#0", shape)], self.depth - 1
        return f"%v{number}#1", shape


@pytest.mark.parametrize("seed", seeds(60))
def test_random_program(seed):
    choose = random.Random(seed)
    program = RandomProgram(choose)
    results = [program.values[-1], choose.choice(program.values)]
    for i, (name, shape) in enumerate(results):
        kind = program.type(shape)
        program.lines.append(f"%r{i} = tensor.cast {name} : {kind} to {kind}")
    specs = [(shape, program.element) for _, shape in results]
    body = "\n".join(program.lines)
    counters = check(body, program.inputs, specs, random_target(choose), tolerance=1e-3)
    assert scalar_share(counters) == 0
