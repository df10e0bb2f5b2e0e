"""Whole models, with their code unedited, against PyTorch."""

import pytest
import timm
import torch
import transformers
from torch_support import check_model, relative_error

import tpusim


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def download(load, name, **options):
    try:
        return load(name, **options)
    except OSError as error:
        pytest.skip(f"cannot download {name}: {str(error).splitlines()[0]}")


def padded_batch(vocabulary, length=24):
    mask = torch.ones(2, length, dtype=torch.long)
    mask[1, length * 2 // 3 :] = 0
    return torch.randint(vocabulary // 10, vocabulary, (2, length)) * mask, mask


def small_llama(**options):
    config = transformers.LlamaConfig(
        vocab_size=211, hidden_size=96, intermediate_size=160, num_hidden_layers=2,
        num_attention_heads=6, num_key_value_heads=2, **options,
    )  # fmt: skip
    return transformers.LlamaForCausalLM(config).eval()


@pytest.mark.pretrained
def test_resnet18():
    model = download(timm.create_model, "hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    check_model(model, (torch.randn(2, 3, 224, 224),), centre=True)


@pytest.mark.pretrained
def test_distilgpt2():
    load = transformers.AutoModelForCausalLM.from_pretrained
    model = download(load, "distilbert/distilgpt2")
    check_model(model, (torch.randint(50257, (2, 24)),), {"use_cache": False}, centre=True)


@pytest.mark.pretrained
def test_bert_with_a_padded_batch():
    model = download(transformers.AutoModel.from_pretrained, "google-bert/bert-base-uncased")
    tokens, mask = padded_batch(30522)
    check_model(model, (tokens,), {"attention_mask": mask})


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_llama(attention):
    model = small_llama(use_cache=False, attn_implementation=attention)
    tokens, mask = padded_batch(211)
    check_model(model, (tokens,), {"attention_mask": mask}, centre=True)


def test_transformer_encoder():
    layer = torch.nn.TransformerEncoderLayer(48, 4, 100, activation="gelu", batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    padding = padded_batch(10, 13)[1] == 0
    options = {"src_key_padding_mask": padding}
    check_model(model, (torch.randn(2, 13, 48),), options, default_precision=False)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_llama_in_16_bits_is_as_near_to_f32_as_pytorch_is(dtype):
    model, tokens = small_llama(use_cache=False).to(dtype), torch.randint(211, (2, 17))
    program = tpusim.compile(model, (tokens,), matmul_precision="highest")
    (ours,), theirs = program.run(tokens).outputs, model(tokens).logits
    exact = model.float()(tokens).logits
    assert ours.dtype == dtype
    assert relative_error(ours.float(), exact) < 2 * relative_error(theirs.float(), exact)


def test_a_decoder_compiles_with_its_cache_left_on():
    model, tokens = small_llama(), torch.randint(211, (2, 5))
    (logits,) = tpusim.compile(model, (tokens,), matmul_precision="highest").run(tokens).outputs
    assert relative_error(logits, model(tokens).logits) < 2e-4
    assert model.config.use_cache


def test_asking_for_the_cache_names_the_fix():
    with pytest.raises(tpusim.BadInput, match="use_cache=False"):
        tpusim.compile(small_llama(), (torch.randint(211, (2, 5)),), {"use_cache": True})


def test_a_model_on_the_meta_device_is_timed_like_the_real_one():
    tokens = torch.randint(211, (2, 9))
    real = tpusim.compile(small_llama(), (tokens,))
    with torch.device("meta"):
        weightless = tpusim.compile(small_llama(), (tokens.to("meta"),))
    assert weightless.time() == real.time()
    with pytest.raises(tpusim.BadInput, match="has no stored values"):
        weightless.run(tokens)
