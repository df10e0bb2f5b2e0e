import pytest
import torch
import transformers
from torch import nn

import tpusim


class Cancelling(nn.Module):
    """Right in f32, and wrong once its inputs are rounded to bf16."""

    def forward(self, x):
        return (x + 1000) @ torch.eye(x.shape[-1]) - 1000


def test_the_first_submodule_that_diverges_is_named():
    torch.manual_seed(0)
    shared = nn.ReLU(inplace=True)
    model = nn.Sequential(nn.Linear(8, 8), shared, nn.Sequential(Cancelling(), shared), nn.Tanh())
    x = torch.randn(4, 8)

    rough = tpusim.compare(model, args=(x,))
    assert [row.name for row in rough.submodules] == ["0", "1", "2.0", "1#2", "2", "3", "(model)"]
    assert rough.first_divergence == "2.0"
    assert str(rough).endswith("2.0 is the first submodule beyond 0.05")
    assert tpusim.compare(model, args=(x,), matmul_precision="highest").first_divergence is None
    assert not any(part._forward_hooks for part in model.modules())


def test_a_hugging_face_decoder_compares_clean():
    config = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2, vocab_size=50)
    tokens = torch.randint(50, (2, 6))
    model = transformers.GPT2LMHeadModel(config).eval()
    comparison = tpusim.compare(model, (tokens,), {"attention_mask": torch.ones_like(tokens)})
    assert comparison.first_divergence is None
    assert 0 < dict(comparison.submodules)["transformer.h.0.attn"] < 0.02


@pytest.mark.parametrize("offset", [0, 1e-12])
def test_a_wrong_output_diverges_however_small_it_is(offset):
    class Residue(nn.Module):
        """Only the rounding of a product's inputs makes this differ from `offset`."""

        def forward(self, x):
            return (x @ torch.eye(8) - x) * 1e-6 + offset

    comparison = tpusim.compare(Residue(), (torch.randn(4, 8),))
    assert comparison.first_divergence == "(model)"
