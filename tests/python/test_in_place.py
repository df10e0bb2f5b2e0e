"""Caches are updated where they lie, and what was there before is still read rightly."""

from copy import deepcopy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers
from support import TARGETS, assert_close, simulate, stablehlo
from torch.utils._pytree import tree_leaves
from torch_support import Function, relative_error

import tpusim
from tpusim._torch.preparation import prepared


def assign(cache, row, at):
    cache[:, at] = row


def copy(cache, row, at):
    cache.index_copy_(1, at, row)


def assign_static(cache, row, _):
    cache[:, 7:8] = row


def assign_part(cache, row, _):
    cache[:2, 7:8] = row[:2]


def assign_in_layer(cache, row, at):
    cache[1][at] = row[1]


@pytest.mark.parametrize("write", [assign, copy, assign_static, assign_part, assign_in_layer])
def test_only_the_new_rows_are_written(write):
    def step(cache, row, at):
        write(cache, row, at)
        return cache.sum(1)

    args = [torch.randn(3, 500, 64), torch.randn(3, 1, 64), torch.tensor([11])]
    cache = args[0].clone()
    result = simulate(torch.export.export(Function(step), (cache.clone(), *args[1:])), args)
    assert torch.equal(args[0], cache)
    expected = step(cache, *args[1:])
    assert_close([out.numpy() for out in result.outputs], [expected, cache])
    assert result.counters["hbm"]["write_bytes"] <= 2 * args[1].nbytes
    assert result.counters["hbm"]["peak_bytes"] < 1.05 * cache.nbytes


def update(cache, row, at):
    return jax.lax.dynamic_update_slice(cache, row, (at, at * 0))


def donated(function, *args):
    return stablehlo(function, *args, donate_argnums=0)


def jax_inputs():
    random = np.random.default_rng(0)
    return [random.normal(size=(n, 40)).astype(np.float32) for n in (300, 2)] + [np.int32(9)]


def test_jax_donation_survives_the_file_and_the_assembler(tmp_path):
    args = jax_inputs()
    program = tpusim.compile(donated(update, *args))
    program.save(tmp_path / "p.tpux")
    (tmp_path / "p.s").write_text(program.disassemble())
    for again in (tpusim.load(tmp_path / "p.tpux"), tpusim.compile(tmp_path / "p.s")):
        result = again.run(*args)
        assert_close(result.outputs, [update(*args)])
        assert result.counters["hbm"]["write_bytes"] == args[1].nbytes


HAZARDS = {
    "read before": lambda c, r, i: (lambda old: (new := update(c, r, i), old * new))(c + 1),
    "read after": lambda c, r, i: (new := update(c, r, i), new - c),
    "reduced before": lambda c, r, i: (
        lambda old: (new := c.at[3:5].set(r), new.sum(0) - old + i)
    )(c.sum(0)),
    "shifted onto itself": lambda c, r, i: (jax.lax.dynamic_update_slice(c, c[:-1] + 1, (1, 0)),),
    "updated twice": lambda c, r, i: (update(c, r, i), update(c, -r, i + 1)),
    "returned and updated": lambda c, r, i: (c, update(c, r, i)),
    "not returned": lambda c, r, i: (jnp.tanh(update(c, r, i)),),
    "out of range": lambda c, r, i: (c.at[jnp.stack([i, i + 1000])].set(r),),
}  # fmt: skip


@pytest.mark.parametrize("options", TARGETS[:3])
@pytest.mark.parametrize("name", HAZARDS)
def test_old_values_are_read_before_they_are_lost(name, options):
    args = jax_inputs()

    def function(c, r, i):
        return (*HAZARDS[name](c, r, i), r * i)

    expected = function(*map(jnp.asarray, args))
    assert_close(simulate(donated(function, *args), args, **options).outputs, expected)


def test_only_an_input_of_its_size_can_be_overwritten(tmp_path):
    (tmp_path / "p.s").write_text(".input a f32[4]\n.output b f32[8] overwrites a\nhalt\n")
    with pytest.raises(tpusim.BadInput, match="'b' can overwrite only"):
        tpusim.compile(tmp_path / "p.s")


@pytest.mark.filterwarnings("ignore")
def test_llama_decodes_through_its_static_cache(monkeypatch):
    config = transformers.LlamaConfig(
        hidden_size=64, intermediate_size=96, num_hidden_layers=2, num_attention_heads=4,
        num_key_value_heads=2, vocab_size=100,
    )  # fmt: skip
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    tokens = torch.tensor([[5, 17, 3]])
    expected = model(tokens).logits
    model.generation_config.cache_implementation = "static"
    step = transformers.TorchExportableModuleWithStaticCache(model, 1, 512, device="cpu")
    named = {"input_ids": tokens[:, :1], "cache_position": torch.tensor([0])}
    monkeypatch.delattr(torch.export.ExportedProgram, "run_decompositions")
    program = tpusim.compile(step, kwargs=named, matmul_precision="highest")

    state = {}
    for at in range(3):
        result = program.run(tokens[:, at : at + 1], torch.tensor([at]), **state)
        assert relative_error(result.outputs[0][:, 0], expected[:, at]) < 1e-5
        state = {
            spec.name.removesuffix(".new"): value
            for spec, value in zip(program.outputs[1:], result.outputs[1:], strict=True)
        }
    assert result.counters["hbm"]["write_bytes"] < step.key_cache_0.nbytes / 10


class Stateful(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.count = torch.nn.Buffer(torch.tensor(3))
        self.cache = torch.nn.Buffer(torch.randn(6, 4))

    def forward(self, x, at):
        return self.step(self, x, at)


def write_twice(model, x, at):
    before = model.cache * 2
    model.cache.index_copy_(0, at, x).add_(1.5)
    model.count.add_(2)
    return before, model.cache.sum(0), model.count + 1


def swap(model, x, at):
    rows = model.cache[at]
    model.cache[at] = x
    return x.copy_(rows) * 2


def write_what_to_returned(model, x, _):
    same = model.count.to(x.device)
    model.count.to(x.device).add_(2)
    return same * 2, model.count * 3


def read_an_older_view(model, x, at):
    view = model.cache.view(-1)
    model.cache.index_copy_(0, at, x)
    return view * 2


def read_what_dropout_returned(model, x, at):
    same = torch.nn.functional.dropout(model.cache, training=False)
    model.cache.index_copy_(0, at, x)
    return same * 2


def write_through_a_view(model, x, _):
    model.cache[1:3].add_(x)
    return model.cache * 2


def add_a_wider_type(model, x, _):
    return model.count.add_(x[0, 0] > 0) * 2


@pytest.mark.parametrize(
    ("step", "is_traced_again"),
    [(write_twice, False), (swap, False), (write_what_to_returned, False),
     (read_an_older_view, True),
     (read_what_dropout_returned, True), (write_through_a_view, True), (add_a_wider_type, True)],
)  # fmt: skip
def test_only_writes_with_aliases_need_a_second_trace(step, is_traced_again):
    model, x, at = Stateful(step).eval(), torch.randn(2, 4), torch.tensor([4, 1])
    exported = torch.export.export(deepcopy(model), (x.clone(), at))
    assert (prepared(exported) is not exported) == is_traced_again
    program = tpusim.compile(exported, matmul_precision="highest")
    reference = tpusim.compile(exported.run_decompositions({}))
    assert (program.inputs, program.outputs) == (reference.inputs, reference.outputs)

    outputs = program.run(x, at).outputs
    returned = tree_leaves(model(x, at))
    state = {"x.new": x, "count.new": model.count, "cache.new": model.cache}
    written = [state[spec.name] for spec in program.outputs[len(returned) :]]
    torch.testing.assert_close(list(outputs), returned + written)


def assign_data(model, x, _):
    model.cache.data = x.repeat(3, 1)
    return model.cache + 1


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda _, x, __: x.unfold(1, 1, 2).mul_(2), "a write through unfold"),
        (lambda _, x, __: (x + 1).unfold(1, 3, 3).unbind()[0].zero_(), "a write through unfold"),
        (assign_data, r"`model.cache.data = .*an assignment to .data"),
    ],
)
def test_a_write_that_pytorch_would_lose_is_refused(step, message):
    with pytest.raises(tpusim.BadInput, match=rf"test_in_place.py:\d+.*{message}"):
        tpusim.compile(Stateful(step), (torch.randn(2, 4), torch.tensor([4, 1])))


def test_a_written_input_cannot_be_another_input_too():
    x = torch.arange(6.0)
    program = tpusim.compile(Stateful(lambda _, a, b: a.add_(1) * b), (x, x))
    with pytest.raises(tpusim.BadInput, match="'x' and 'at' are the same tensor"):
        program.run(x, x)
    assert program.run(x, x.clone()).outputs[0].tolist() == ((x + 1) * x).tolist()
