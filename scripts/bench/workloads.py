"""The models that are measured."""

from typing import Any

import timm
import torch
import transformers
from torch import nn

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


class Int8Linear(nn.Module):
    """A linear layer without a bias, with weight-only int8 and a scale for each output."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = nn.Buffer(torch.empty_like(layer.weight, dtype=torch.int8))
        self.scale = nn.Buffer(layer.weight.new_empty(layer.out_features, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.linear(x, self.weight.to(x.dtype) * self.scale)


def llama(*, use_cache: bool, int8: bool = False, billions: int = 8) -> Any:
    """Llama-3-8B or -70B, which is meant for the meta device."""
    sizes: dict[str, Any] = {
        "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
        "num_key_value_heads": 8, "vocab_size": 128256, "use_cache": use_cache,
    }  # fmt: skip
    if billions == 70:
        sizes |= {"hidden_size": 8192, "intermediate_size": 28672}
        sizes |= {"num_hidden_layers": 80, "num_attention_heads": 64}
    model = transformers.AutoModelForCausalLM.from_config(transformers.LlamaConfig(**sizes))
    model = model.eval().bfloat16()
    for parent in list(model.modules()) if int8 else []:
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.Linear):
                setattr(parent, name, Int8Linear(layer))
    return model


def shard_tensor_parallel(model: nn.Module, chips: int) -> None:
    import torch_tpu

    mesh = torch_tpu.Mesh(range(chips), (chips,))
    for path, weight in model.named_parameters():
        if weight.dim() == 2:
            by_rows = not path.endswith(("o_proj.weight", "down_proj.weight"))
            torch_tpu.mark_sharding(weight, mesh, (0, None) if by_rows else (None, 0))


def llama_prefill(billions: int = 8, length: int = 2048) -> Case:
    with torch.device("meta"):
        return llama(use_cache=False, billions=billions), (torch.ones(1, length, dtype=torch.long),)


def llama_decode(*, int8: bool, billions: int = 8) -> Case:
    with torch.device("meta"):
        model = llama(use_cache=True, int8=int8, billions=billions)
        model.generation_config.cache_implementation = "static"
        wrapper: Any = transformers.TorchExportableModuleWithStaticCache
        token = torch.ones(1, 1, dtype=torch.long)
        return wrapper(model, 1, 2048, device="meta"), (token, None, token[0].clone())
