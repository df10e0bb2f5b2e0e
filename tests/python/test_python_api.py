import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import tpusim

NEGATE = """func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %0 = stablehlo.negate %x : tensor<3xi32>
  return %0 : tensor<3xi32>
}"""
X = np.array([1, 2, 3], np.int32)


class Scale(torch.nn.Module):
    def forward(self, pair, factor, *, offset):
        return {"sum": (pair[0] + pair[1]) * factor + offset, "nothing": None}


def test_arguments_go_as_they_do_to_the_module():
    a, b, offset = torch.randn(3, 4, 2).bfloat16().mT
    program = tpusim.compile(Scale(), args=([a, b], 2), kwargs={"offset": offset})
    assert [spec.name for spec in program.inputs] == ["pair_0", "pair_1", "offset"]
    assert program.outputs == [("out0", "bf16", (2, 4))]
    (result,) = program.run([a, b], 2, offset=offset).outputs
    assert torch.equal(result, Scale()([a, b], 2, offset=offset)["sum"])


def test_a_saved_program_loads_with_its_weights(tmp_path):
    model, x = torch.nn.Linear(5, 3), torch.randn(2, 5)
    program = tpusim.compile(model, args=(x,), target="tpu-v5e")
    program.save(tmp_path / "linear.tpux")
    loaded = tpusim.load(tmp_path / "linear.tpux")
    assert loaded.target == "tpu-v5e"
    assert torch.equal(loaded.run(x).outputs[0], program.run(x).outputs[0])
    assert isinstance(loaded.run(x.numpy()).outputs[0], np.ndarray)


def test_an_input_answers_to_its_name_or_its_position():
    program = tpusim.compile(NEGATE.replace("%x: tensor<3xi32>", '%x: tensor<3xi32> loc("ids")'))
    for name in ("ids", "arg0"):
        np.testing.assert_array_equal(program.run(**{name: X}).outputs[0], -X)
    with pytest.raises(tpusim.BadInput, match="both by its name and by its position"):
        program.run(ids=X, arg0=X)


def test_errors_have_their_kinds():
    program = tpusim.compile(NEGATE)
    with pytest.raises(tpusim.BadInput, match=r"is i64\[3\], but must be i32\[3\]"):
        program.run(X.astype(np.int64))
    with pytest.raises(tpusim.BadInput, match="unsupported type float64"):
        program.run(X.astype(np.float64))
    with pytest.raises(tpusim.BadInput, match="2 inputs were given"):
        program.run(X, X)
    with pytest.raises(tpusim.Fault, match="bound of 5 cycles"):
        program.time(max_cycles=5)
    with pytest.raises(tpusim.BadInput, match="<text>:2: unsupported operation"):
        tpusim.compile(NEGATE.replace("negate", "infeed"))
    with pytest.raises(tpusim.BadInput, match="needs example inputs"):
        tpusim.compile(torch.nn.ReLU())


def test_runs_from_many_threads_agree():
    program = tpusim.compile(NEGATE)
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(lambda _: program.run(X).outputs[0].tobytes(), range(200)))
    assert results == {(-X).tobytes()}


def test_runs_leak_nothing():
    """A SystemC thread that is left behind keeps some 30 KB of stack."""
    program = tpusim.compile(NEGATE)

    def resident_bytes_after_runs():
        for _ in range(1000):
            program.run(X)
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    before = resident_bytes_after_runs()
    assert resident_bytes_after_runs() - before < 8_000_000
