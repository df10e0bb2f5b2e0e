"""The steps that `tpusim llm` times compute what the model does on the CPU, without a cache."""

import pytest
import torch
from llm_support import FAMILIES, tiny

import tpusim
from tpusim._llm.configs import instantiate
from tpusim._llm.layouts import Layout
from tpusim._llm.options import Sharding
from tpusim._llm.steps import Steps
from tpusim._llm.weights import matrices_of, quantize_weights

BATCH, PROMPT, LENGTH = 2, 9, 13


def check(family, *, weights="bf16", kv="bf16", sharding="data=1", chunk=1, tolerance=1e-4):
    """The windows are shorter than the prompt, or end during the decoding."""
    model, sharding = instantiate(tiny(family), torch.float32), Sharding.parse(sharding)
    tokens = torch.randint(3, 96, (BATCH, LENGTH), dtype=torch.int32)
    matrices = list(matrices_of(model))
    quantize_weights(matrices, weights)
    expected = model(tokens.long(), use_cache=False).logits

    def compiled(step):
        layout = Layout(model, sharding)
        layout.mark_weights(matrices)
        layout.mark_inputs(step)
        options = {"schedule": "xla", "flags": ["--tuned-kernels"], "topology": sharding.chips}
        return tpusim.compile(step.exported, matmul_precision="highest", **options)

    def check_step(outputs, end):
        chosen, logits, *state = outputs
        limit = tolerance * float(expected.abs().max())
        torch.testing.assert_close(logits, expected[:, end - 1], rtol=0, atol=limit)
        assert chosen.flatten().tolist() == logits.argmax(-1).tolist()
        return state

    steps = Steps(model, LENGTH + 1, kv, has_rings=chunk == 1, keeps_logits=True)
    prefill, extend = compiled(steps.prefill(BATCH, PROMPT)), compiled(steps.extend(BATCH, chunk))
    state = check_step(prefill.run(tokens[:, :PROMPT]).outputs, PROMPT)
    for start in range(PROMPT, LENGTH, chunk):
        result = extend.run(tokens[:, start : start + chunk], torch.tensor(start).int(), state)
        state = check_step(result.outputs, start + chunk)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family(family):
    check(family)


@pytest.mark.parametrize("family", ["gemma2", "mamba2"])
def test_chunks_of_a_prompt(family):
    check(family, chunk=2)


@pytest.mark.parametrize(
    ("family", "sharding"),
    [("llama", "data=2,tensor=4"), ("phi3", "fsdp=2,tensor=2"), ("gpt2", "sequence=2,tensor=2"),
     ("gpt_oss", "expert=2,tensor=2"), ("deepseek_v3", "tensor=4"), ("mamba2", "tensor=2")],
)  # fmt: skip
def test_a_pod(family, sharding):
    check(family, sharding=sharding)


@pytest.mark.parametrize(
    ("family", "kind"), [("gpt2", "int4"), ("mixtral", "int8"), ("qwen2", "fp8")]
)
def test_quantized_weights(family, kind):
    check(family, weights=kind, sharding="tensor=2")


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
