"""What a kernel's author is told about mistakes, and about what we cannot compile."""

import base64
import json
import random
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from pallas_support import fault, in_32_bits, normal, refusal  # noqa: F401
from support import seeds, stablehlo

import tpusim

X = normal(32, 128)
ANY = pl.BlockSpec(memory_space=pl.ANY)
HERE = r"test_pallas_mistakes.py:\d+"


def copy(x_ref, o_ref):
    o_ref[...] = x_ref[...]


def rows(index_map=lambda i, *_: i):
    return pl.BlockSpec((8, 128), lambda *index: (index_map(*index), 0))


def test_blocks_that_overflow_vmem():
    def call(**params):
        block = pl.BlockSpec((4096, 300), lambda i: (i, 0))
        return pl.pallas_call(
            lambda x, o, _: copy(x, o), x, grid=(2,), in_specs=[block], out_specs=block,
            scratch_shapes=[pltpu.VMEM((1024, 1), jnp.bfloat16)],
            compiler_params=pltpu.CompilerParams(**params),
        )  # fmt: skip

    x = jax.ShapeDtypeStruct((8192, 300), jnp.float32)
    first, *buffers = refusal(call(), x, target="tpu-v5e").splitlines()
    assert "overflow VMEM: they need 24.25 MiB, but may use 16 MiB" in first
    assert "vmem_limit_bytes" in first
    assert buffers == [
        "  input 0: 12 MiB = f32[4096,300], padded to [4096,384], x 2 for double buffering",
        "  output 0: 12 MiB = f32[4096,300], padded to [4096,384], x 2 for double buffering",
        "  scratch 0: 256 KiB = bf16[1024,1], padded to [1024,128]",
    ]
    raised = stablehlo(call(vmem_limit_bytes=25 << 20), x)
    assert tpusim.compile(raised, target="tpu-v5e").time()["cycles"] > 0


def test_an_index_map_out_of_range():
    call = pl.pallas_call(copy, X, grid=(4,), in_specs=[rows(lambda i: i + 1)], out_specs=rows())
    assert re.search(
        HERE + r".*: the index map of input 0 is out of range: dimension 0 has blocks 0 to 3, "
        r"but it gives 4 at grid step \(3\)",
        refusal(call, X),
    )


def test_an_index_map_that_data_takes_out_of_range():
    spec = pltpu.PrefetchScalarGridSpec(1, (4,), [rows(lambda i, order: order[i])], rows())
    call = pl.pallas_call(lambda _, x, o: copy(x, o), X, grid_spec=spec)
    message = fault(call, np.int32([0, 1, -7, 3]), X)
    assert "input 0 is out of range: dimension 0 has blocks 0 to 3, but it gives -7" in message
    assert "at grid step (2)" in message
    assert "prefetched input 0 is out of range" in fault(call, np.int32([0, 1]), X)


def test_a_slice_out_of_range():
    def body(x_ref, o_ref):
        o_ref[...] = x_ref[pl.ds(pl.program_id(0) * 9, 8)]

    message = fault(pl.pallas_call(body, X, grid=(4,), out_specs=rows()), X)
    assert re.search(HERE + ": an access to input 0 is out of range", message)
    assert "it takes 8 from index 27 on, but dimension 0 has 32, at grid step (3)" in message


def with_copy(body):
    def kernel(x_hbm, o_ref, buffer, semaphore):
        body(pltpu.make_async_copy(x_hbm, buffer, semaphore), buffer, o_ref)

    scratch = [pltpu.VMEM(X.shape, X.dtype), pltpu.SemaphoreType.DMA]
    return pl.pallas_call(kernel, X, in_specs=[ANY], scratch_shapes=scratch)


def test_a_read_before_its_wait():
    def body(transfer, buffer, o_ref):
        transfer.start()
        early = buffer[...]
        transfer.wait()
        o_ref[...] = early

    line = body.__code__.co_firstlineno
    assert re.search(
        rf"py:{line + 2} .*DMA race.*py:{line + 1} owns.*that wait is missing",
        fault(with_copy(body), X),
    )


def test_a_copy_without_a_wait_and_the_reverse():
    def body(action):
        return lambda transfer, _, o: (o.set(jnp.zeros(X.shape)), getattr(transfer, action)())

    assert re.search(HERE + " has had no wait", fault(with_copy(body("start")), X))
    assert re.search(HERE + ".*deadlock", fault(with_copy(body("wait")), X))


def test_outputs_that_are_never_written():
    def call(body, grid):
        return pl.pallas_call(body, X, grid=grid, in_specs=[rows()], out_specs=rows())

    def sometimes(x_ref, o_ref):
        pl.when(pl.program_id(0) != 2)(lambda: copy(x_ref, o_ref))

    assert "output 0 is never written" in refusal(call(lambda x, o: None, (4,)), X)
    assert "block (3, 0) of output 0 is never written" in refusal(call(copy, (3,)), X)
    message = fault(call(sometimes, (4,)), X)
    assert "a block of output 0 was never written; it is stored at grid step (2)" in message


def test_an_accumulator_that_comes_back():
    def accumulate(x_ref, o_ref):
        o_ref[...] += x_ref[...]

    block = rows(lambda k, i: i)
    call = pl.pallas_call(accumulate, X, grid=(2, 4), in_specs=[block], out_specs=block)
    assert "block (0, 0) of output 0 comes back at grid step (1, 0)" in refusal(call, X)


def test_a_failed_check():
    def body(x_ref, o_ref):
        pl.debug_check(pl.program_id(0) < 3, "too far")
        copy(x_ref, o_ref)

    with pl.enable_debug_checks():
        message = fault(pl.pallas_call(body, X, grid=(4,), in_specs=[rows()], out_specs=rows()), X)
    assert "the check 'too far' fails at grid step (3)" in message


def test_an_unknown_op_is_named():
    def body(x_ref, o_ref):
        pltpu.prng_seed(1)
        copy(x_ref, o_ref)

    message = refusal(pl.pallas_call(body, X), X)
    assert re.search(HERE + ".*unsupported operation 'tpu.prng_set_seed_32' in a kernel", message)


def with_body(text, change):
    """Changes the kernel, as text."""
    from jax._src.interpreters.mlir import make_ir_context
    from jax._src.lib import tpu
    from jax.extend.mlir import ir

    encoded = re.search(r"body\\22: \\22([^\\]*)", text)[1]
    with make_ir_context() as context:
        tpu.register_dialect(context)
        context.allow_unregistered_dialects = True
        body = str(ir.Module.parse(base64.b64decode(encoded)))
    return text.replace(encoded, base64.b64encode(change(body).encode()).decode())


def test_an_unknown_version_is_named():
    text = stablehlo(pl.pallas_call(copy, X), X)
    newer = with_body(text, lambda body: re.sub(r"version = \d+", "version = 99", body))
    with pytest.raises(tpusim.BadInput, match="unsupported Mosaic version 99"):
        tpusim.compile(newer)
    with pytest.raises(tpusim.BadInput, match="holds no kernel"):
        tpusim.compile(
            re.sub(r'backend_config = ".*?"', f"backend_config = {json.dumps('[')}", text)
        )


def test_a_damaged_kernel_never_crashes_the_compiler():
    def body(order, x_ref, whole, o_ref, buffer, semaphore):
        pltpu.async_copy(whole.at[pl.ds(order[0], 8)], buffer.at[1], semaphore).wait()
        x = jax.lax.fori_loop(0, order[1], lambda i, x: x + buffer[i], x_ref[...])
        x = jnp.concatenate([x[:4], pltpu.roll(x, order[2], 1)[4:]]) @ (x.T @ x)
        pl.when(order[3] > 0)(lambda: o_ref.set(x + x.sum(1, keepdims=True) + x.argmax(0)))

    scratch = [pltpu.VMEM((2, 8, 128), jnp.float32), pltpu.SemaphoreType.DMA]
    spec = pltpu.PrefetchScalarGridSpec(1, (4,), [rows(lambda i, s: s[i]), ANY], rows(), scratch)
    text = stablehlo(pl.pallas_call(body, X, grid_spec=spec), np.int32([0] * 4), X, X)

    def damage(body):
        pattern = choose.choice([r"%\w+", r"(?<![%\w])\d+", r"mosaic\.[\w.]+", r"[if]32|\w+(?=>)"])
        start, end = choose.choice([m.span() for m in re.finditer(pattern, body)])
        return body[:start] + choose.choice(re.findall(pattern, body)) + body[end:]

    refused = 0
    for seed in seeds(40):
        choose = random.Random(seed)
        try:
            tpusim.compile(with_body(text, damage))
        except tpusim.BadInput:
            refused += 1
    assert refused > 0
