"""Whole models, with their code unedited, against the CPU."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_tpu
import tpusim

TOLERANCE = 2e-4


class Case(NamedTuple):
    model: nn.Module
    inputs: dict[str, Any]
    weights: str = "random"


def _pretrained(kind: str, name: str, **inputs: Any) -> Case:
    return Case(getattr(transformers, kind).from_pretrained(name), inputs, name)


def _image(size: int = 224) -> Tensor:
    return torch.randn(1, 3, size, size)


def _tokens(length: int, vocabulary: int = 20000) -> Tensor:
    return torch.randint(vocabulary // 20, vocabulary, (2, length))


def _mobilenet() -> Case:
    """Its batch norms first see some data, or random weights would leave no signal."""
    import torchvision

    model = torchvision.models.mobilenet_v3_small()
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], model)
    return Case(model, {"x": _image()})


class _Decoding(nn.Module):
    """A prompt, then one more token from the cache."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, prompt: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        first = self.model(prompt, use_cache=True)
        second = self.model(token, cache=first.past_key_values, use_cache=True)
        return first.logits, second.logits


def _llama() -> Case:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return Case(_Decoding(model), {"prompt": _tokens(7), "token": _tokens(1)}, name)


class _Mixture(nn.Module):
    """Every expert sees every token, and the router weights the best two."""

    def __init__(self, width: int = 64, experts: int = 8) -> None:
        super().__init__()
        self.router = nn.Linear(width, experts)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))
            for _ in range(experts)
        )

    def forward(self, x: Tensor) -> Tensor:
        scores = self.router(x)
        best, chosen = scores.topk(2)
        shares = torch.zeros_like(scores).scatter(-1, chosen, best.softmax(-1))
        outputs = torch.stack([expert(x) for expert in self.experts], -1)
        return x + torch.einsum("btde,bte->btd", outputs, shares)


def _unet() -> Case:
    from diffusers.models.unets.unet_2d import UNet2DModel

    model = UNet2DModel(
        sample_size=32, layers_per_block=1, block_out_channels=(32, 64),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    )  # fmt: skip
    return Case(model, {"sample": _image(32), "timestep": torch.tensor([37]), "return_dict": False})


MODELS: dict[str, Callable[[], Case]] = {
    "ResNet-50": lambda: _pretrained(
        "AutoModelForImageClassification", "microsoft/resnet-50", pixel_values=_image()
    ),
    "MobileNetV3": _mobilenet,
    "ViT": lambda: _pretrained(
        "AutoModelForImageClassification", "google/vit-base-patch16-224", pixel_values=_image()
    ),
    "BERT": lambda: _pretrained(
        "AutoModel", "google-bert/bert-base-uncased", input_ids=_tokens(16),
        attention_mask=(torch.arange(16) < torch.tensor([[16], [11]])).long(),
    ),
    "GPT-2": lambda: _pretrained(
        "AutoModelForCausalLM", "openai-community/gpt2", input_ids=_tokens(16), use_cache=False
    ),
    "T5": lambda: _pretrained(
        "AutoModelForSeq2SeqLM", "google-t5/t5-small", input_ids=_tokens(16),
        decoder_input_ids=_tokens(5), use_cache=False,
    ),
    "Whisper": lambda: _pretrained(
        "AutoModelForSpeechSeq2Seq", "openai/whisper-tiny", input_features=torch.randn(1, 80, 3000),
        decoder_input_ids=_tokens(4)[:1], use_cache=False,
    ),
    "Llama with a cache": _llama,
    "mixture of experts": lambda: Case(_Mixture(), {"x": torch.randn(2, 9, 64)}),
    "LSTM": lambda: Case(nn.LSTM(24, 32, 2, bidirectional=True), {"input": torch.randn(6, 3, 24)}),
    "diffusion U-Net": _unet,
}  # fmt: skip


def _on_device(case: Case) -> Any:
    with torch_tpu.configure(matmul_precision="highest", strict=True):
        inputs = tree_map_only(Tensor, lambda x: x.to("tpu"), case.inputs)
        return tree_map_only(Tensor, Tensor.cpu, copy.deepcopy(case.model).to("tpu")(**inputs))


def _by_export(case: Case) -> Any:
    program = tpusim.compile(case.model, (), case.inputs, matmul_precision="highest")
    return program.run(**case.inputs).outputs


ROUTES = {"device": _on_device, "export": _by_export}


def load(name: str) -> Case:
    torch.manual_seed(0)
    case = MODELS[name]()
    case.model.eval()
    return case


@torch.no_grad()
def error_of(case: Case, route: str) -> float:
    """The largest difference in an output, relative to that output's largest magnitude."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        actual = ROUTES[route](case)
    both = (tree_leaves(outputs) for outputs in (actual, case.model(**case.inputs)))
    pairs = zip(*([x for x in leaves if isinstance(x, Tensor)] for leaves in both), strict=True)
    return float(torch.stack([(x - y).abs().max() / y.abs().max() for x, y in pairs]).max())


def check_both(name: str) -> tuple[str, list[float]]:
    """The kind of its weights, and its error by each route."""
    case = load(name)
    return case.weights, [error_of(case, route) for route in ROUTES]
