"""Indices out of bounds, and assertions, stop a run and say where."""

import re

import numpy as np
import pytest
import torch
from support import TARGETS
from torch_support import F, Function, assert_close

import torch_tpu
import tpusim
from torch_tpu import Mesh, mark_sharding

USES = {
    "rows": lambda x, i: x[i],
    "embedding": lambda x, i: F.embedding(i, x),
    "gather": lambda x, i: x.gather(0, i[:, None]),
    "cross_entropy": lambda x, i: F.cross_entropy(x.T[: len(i)], i),
    "index_put": lambda x, i: x.index_put((i,), x[0]),
    "scatter_add": lambda x, i: x.scatter_add(0, i[:, None], x),
}
X = torch.randn(11, 6, generator=torch.Generator().manual_seed(0))
GOOD, BAD = torch.tensor([10, 0, 4]), torch.tensor([10, 11, 4])
MESSAGE = "index 11 is out of bounds for a dimension of size 11"


@pytest.mark.parametrize("name", USES)
def test_the_device_raises_and_goes_on(device, name):
    x = X.to(device)
    bad, good = (USES[name](x, i.to(device)) for i in (BAD, GOOD))
    for _ in "ab":
        with pytest.raises(IndexError, match=rf"test_checks.py:\d+: {MESSAGE}"):
            bad.cpu()
        assert_close(good.cpu(), USES[name](X, GOOD))
    torch_tpu.sync()


@pytest.mark.parametrize("look_up", [F.embedding, F.embedding_bag])
def test_an_index_is_checked_though_only_the_gradient_is_kept(device, look_up):
    table = X.to(device).requires_grad_()
    with torch_tpu.configure(strict=False), pytest.raises(IndexError, match=MESSAGE):
        look_up(BAD[None].to(device), table).sum().backward()
        table.grad.cpu()


def test_training_goes_on_after_a_bad_label(device):
    def trained(place):
        torch.manual_seed(0)
        model, failures = torch.nn.Linear(6, 11).to(place), 0
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for labels in (GOOD, BAD, GOOD):
            optimizer.zero_grad()
            try:
                F.cross_entropy(model(X[:3].to(place)), labels.to(place)).backward()
                optimizer.step()
            except IndexError:
                failures += 1
        return failures, model.weight.detach().cpu()

    assert_close(trained(device), trained("cpu"))


def test_a_failed_write_leaves_the_earlier_ones(device):
    cache = X.to(device)
    cache += 1
    cache[BAD.to(device)] = 0
    with pytest.raises(IndexError, match=MESSAGE):
        torch_tpu.sync()
    assert cache.cpu().equal(X + 1)


def test_the_counter_of_a_loop_is_checked():
    def total(x, count):
        def step(i, rows):
            return i + 1, rows + x[i[None]] + x[i.item()][None]

        return torch.while_loop(lambda i, _: i < count, step, (count * 0, x[:1] * 0))[1]

    program = tpusim.compile(Function(total), (X, torch.tensor(2)))
    (got,) = program.run(X, torch.tensor(11)).outputs
    assert_close(got, 2 * X.sum(0, keepdim=True))
    with pytest.raises(tpusim.Fault, match=MESSAGE):
        program.run(X, torch.tensor(12))


@pytest.mark.parametrize("flags", [[], ["--force-scalar"], ["--no-fusion"]])
@pytest.mark.parametrize("name", USES)
def test_a_saved_program_raises(workspace, name, flags):
    tpusim.compile(Function(USES[name]), (X, GOOD), flags=flags).save("p.tpux")
    program = tpusim.load("p.tpux")
    assert_close(program.run(X, GOOD).outputs[0], USES[name](X, GOOD))
    with pytest.raises(tpusim.Fault, match=MESSAGE):
        program.run(X, BAD)


def test_a_negative_index_is_shown_as_it_was_given():
    program = tpusim.compile(Function(USES["rows"]), (X, GOOD))
    assert program.run(X, torch.tensor([-11, -1, 0])).outputs[0].equal(X[[0, 10, 0]])
    with pytest.raises(tpusim.Fault, match="index -12 is out"):
        program.run(X, torch.tensor([0, -12, 0]))


@pytest.mark.parametrize("target", TARGETS[:3])
@pytest.mark.parametrize("name", USES)
def test_a_check_takes_no_cycle(workspace, name, target):
    from tpusim._torch.importer import write_stablehlo

    exported = torch.export.export(Function(USES[name]), (X, GOOD))
    write_stablehlo(exported, workspace / "m.mlir", workspace / "w.safetensors")
    checked = (workspace / "m.mlir").read_text()
    clamped = re.sub(r" \{tpu.index_limits = [^}]*\}", "", checked)
    programs = [tpusim.compile(text, **target) for text in (checked, clamped)]
    assert ["check" in re.findall(r"\b(?:v\.)?(check) ", p.disassemble()) for p in programs] == [
        1,
        0,
    ]
    assert programs[0].time()["cycles"] == programs[1].time()["cycles"]


@pytest.mark.parametrize("specs", [(("x", None), (None,)), ((None, None), ("x",))])
@pytest.mark.parametrize("name", ["embedding", "index_put", "scatter_add"])
def test_chips_that_share_a_table_or_its_indices_unevenly(name, specs):
    def use(x, i):
        # The padding of an uneven split becomes -20, which must not count as an index.
        return USES[name](x, i - 20)

    mesh = Mesh(np.arange(4), (4,), ("x",))
    marked = [mark_sharding(t.clone(), mesh, s) for t, s in zip((X, GOOD), specs, strict=True)]
    program = tpusim.compile(Function(use), tuple(marked))
    assert_close(program.run(X, GOOD + 20).outputs[0], use(X, GOOD + 20))
    for stray in (11, -12):
        with pytest.raises(tpusim.Fault, match=f"index {stray} is out of bounds"):
            program.run(X, torch.tensor([1, 2, stray]) + 20)


IS_SMALL = """
    %limit = arith.constant 5 : i32
    %small = arith.cmpi slt, %e, %limit : i32"""
ELEMENTS = """
  %r = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}}
      ins(%x : tensor<3xi32>) outs(%y : tensor<3x2xi32>) {{
    ^bb0(%e: i32, %old: i32): {}
    linalg.yield %e : i32
  }} -> tensor<3x2xi32>""".format
ASSERTS = {
    "in the graph": f"""
      %two = arith.constant 2 : index
      %e = tensor.extract %x[%two] : tensor<3xi32> {IS_SMALL}
      cf.assert %small, "too large"
    """,
    "in a loop without results": f"""
      affine.for %i = 0 to 3 {{
        %e = tensor.extract %x[%i] : tensor<3xi32> {IS_SMALL}
        cf.assert %small, "too large"
      }}""",
    "in a body whose result is unused": ELEMENTS(f'{IS_SMALL} cf.assert %small, "too large"'),
    "in a branch of a body": ELEMENTS(f"""{IS_SMALL}
      %false = arith.constant false
      scf.if %small {{}} else {{ cf.assert %false, "too large" }}"""),
}


@pytest.mark.parametrize("target", TARGETS[:3])
@pytest.mark.parametrize("name", ASSERTS)
def test_an_assertion(name, target):
    program = tpusim.compile(
        f"""func.func @main(%x: tensor<3xi32>, %y: tensor<3x2xi32>) -> tensor<3x2xi32> {{
          {ASSERTS[name]}
          return %y : tensor<3x2xi32>
        }}""",
        **target,
    )
    y = np.ones((3, 2), np.int32)
    assert program.run(np.int32([1, 2, 4]), y).counters["cycles"] == program.time()["cycles"]
    with pytest.raises(tpusim.Fault, match=r":\d+: too large"):
        program.run(np.int32([1, 2, 5]), y)


def test_an_assertion_of_a_pytorch_model():
    def positive(x):
        torch._assert_async((x > 0).all(), "x must be positive")
        return x.log()

    program = tpusim.compile(Function(positive), (X,))
    assert_close(program.run(X.abs()).outputs[0], X.abs().log())
    with pytest.raises(tpusim.Fault, match="x must be positive"):
        program.run(X)
