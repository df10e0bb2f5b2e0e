"""The models that are measured."""

from typing import Any

import timm
import torch
import transformers
from torch import nn

from bench.measure import ROOT

Case = tuple[nn.Module, tuple[Any, ...]]


def gemm(m: int, k: int, n: int) -> str:
    a, b, c = (f"tensor<{rows}x{columns}xbf16>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ({a}, {b}) -> {c}
      return %c : {c}
    }}"""


def resnet(batch: int, dtype: torch.dtype) -> Case:
    images = torch.randn(batch, 3, 224, 224, dtype=dtype)
    return timm.create_model("resnet50").eval().to(dtype), (images,)


def bert(batch: int, length: int, dtype: torch.dtype, layers: int = 12) -> Case:
    sizes: dict[str, Any] = {"num_hidden_layers": layers}
    model = transformers.AutoModel.from_config(transformers.BertConfig(**sizes))
    return model.eval().to(dtype), (torch.ones(batch, length, dtype=torch.long),)


def smollm(length: int) -> Case:
    """SmolLM2-135M, with random weights."""
    sizes: dict[str, Any] = {
        "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
        "num_attention_heads": 9, "num_key_value_heads": 3, "vocab_size": 49152,
        "tie_word_embeddings": True, "use_cache": False,
    }  # fmt: skip
    model = transformers.AutoModelForCausalLM.from_config(transformers.LlamaConfig(**sizes))
    return model.eval(), (torch.ones(1, length, dtype=torch.long),)


def llama(name: str, batch: int, length: int, **changes: Any) -> Case:
    """One of the examples, on the meta device and without its cache."""
    path = ROOT / f"examples/models/{name}.json"
    config = transformers.AutoConfig.from_pretrained(path, use_cache=False, **changes)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        return model.eval(), (torch.ones(batch, length, dtype=torch.long),)


def shard_tensor_parallel(model: nn.Module, chips: int) -> None:
    import torch_tpu

    mesh = torch_tpu.Mesh(range(chips), (chips,))
    for path, weight in model.named_parameters():
        if weight.dim() == 2:
            by_rows = not path.endswith(("o_proj.weight", "down_proj.weight"))
            torch_tpu.mark_sharding(weight, mesh, (0, None) if by_rows else (None, 0))
