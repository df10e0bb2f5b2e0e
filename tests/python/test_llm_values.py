"""The steps that `tpusim llm` times compute what the model does on the CPU, without a cache."""

import copy

import pytest
import torch
from llm_support import FAMILIES, compiled, tiny

from tpusim._llm.configs import instantiate
from tpusim._llm.decoder import prepare
from tpusim._llm.layouts import Layout
from tpusim._llm.options import Sharding
from tpusim._llm.steps import Steps
from tpusim._llm.weights import matrices_of, quantize_weights

BATCH, PROMPT, LENGTH = 2, 9, 13


def check(family, *, weights="bf16", kv="bf16", sharding="data=1", chunk=1, tolerance=1e-4):
    """The windows are shorter than the prompt, or end during the decoding."""
    model, sharding = instantiate(tiny(family), torch.float32), Sharding.parse(sharding)
    tokens = torch.randint(3, 96, (BATCH, LENGTH), dtype=torch.int32)
    reference = copy.deepcopy(model)
    quantize_weights(list(matrices_of(reference)), weights)
    expected = reference(tokens.long(), use_cache=False).logits
    prepare(model, weights)
    stored = dict([*model.named_parameters(), *model.named_buffers()])

    def check_step(program, end, **inputs):
        chosen, logits, *state = program.run(**inputs, **stored).outputs
        limit = tolerance * float(expected.abs().max())
        torch.testing.assert_close(logits, expected[:, end - 1], rtol=0, atol=limit)
        assert chosen.flatten().tolist() == logits.argmax(-1).tolist()
        return {f"cache_{number}": x for number, x in enumerate(state)}

    steps = Steps(
        model, Layout(model, sharding, BATCH), LENGTH + 1, kv,
        has_rings=chunk == 1, keeps_logits=True, spare_capacity=sharding.expert,
    )  # fmt: skip
    prefill = compiled(steps.prefill(BATCH, PROMPT), sharding)
    extend = compiled(steps.extend(BATCH, chunk), sharding)
    state = check_step(prefill, PROMPT, tokens=tokens[:, :PROMPT])
    for start in range(PROMPT, LENGTH, chunk):
        inputs = {"tokens": tokens[:, start : start + chunk], "position": torch.tensor(start).int()}
        state = check_step(extend, start + chunk, **inputs, **state)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family(family):
    check(family)


@pytest.mark.parametrize("family", ["gemma2", "deepseek_v3", "mamba2"])
def test_chunks_of_a_prompt(family):
    check(family, chunk=2)


@pytest.mark.parametrize(
    ("family", "sharding"),
    [("llama", "data=2,tensor=4"), ("phi3", "fsdp=2,tensor=2"), ("gpt2", "sequence=2,tensor=2"),
     ("gpt_oss", "expert=2,tensor=2"), ("deepseek_v3", "tensor=4"), ("mamba2", "tensor=2"),
     ("mixtral", "expert=4"), ("gemma4_text", "tensor=4"), ("qwen3_moe", "data=2,tensor=2")],
)  # fmt: skip
def test_a_pod(family, sharding):
    check(family, sharding=sharding)


@pytest.mark.parametrize(
    ("family", "kind"), [("gpt2", "int4"), ("mixtral", "int8"), ("qwen2", "fp8")]
)
def test_quantized_weights(family, kind):
    check(family, weights=kind, sharding="tensor=2")


@pytest.mark.parametrize(
    ("kind", "sharding"), [("int8", "expert=2"), ("int4", "expert=2,tensor=2")]
)
def test_quantized_experts_on_their_chips(kind, sharding):
    check("gpt_oss", weights=kind, sharding=sharding)


@pytest.mark.parametrize(("kind", "step"), [("int8", 1 / 127), ("fp8", 1 / 8), ("int4", 1 / 7)])
def test_a_quantized_weight_is_within_half_a_step(kind, step):
    model = instantiate(tiny("gpt_oss", hidden_size=256), torch.float32)
    matrices = list(matrices_of(model))
    before = [getattr(matrix.module, matrix.attribute).clone() for matrix in matrices]
    quantize_weights(matrices, kind)
    assert len(matrices) == 2 * 6
    for matrix, weight in zip(matrices, before, strict=True):
        error = (getattr(matrix.module, matrix.attribute) - weight).abs()
        assert (error <= 0.501 * step * weight.abs().amax(matrix.depth, keepdim=True)).all()
        assert error.max() > 0


@pytest.mark.parametrize(("kind", "tolerance"), [("int8", 0.03), ("fp8", 0.15)])
def test_a_quantized_cache(kind, tolerance):
    """Each key and value is rounded to 1/254 of its largest element, or to 1/16 of itself."""
    check("mistral", kv=kind, tolerance=tolerance)
