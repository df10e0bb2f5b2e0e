"""Finds a model's config, and builds the model from it without weights."""

import copy
import os
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from tpusim._errors import BadInput, first_line


def name_of(model: Any) -> str:
    if isinstance(model, transformers.PreTrainedConfig):
        return str(model.name_or_path or model.model_type)
    if not isinstance(model, str | os.PathLike):
        raise BadInput(
            f"a model is a name, a folder, a config.json or a config, not a {type(model).__name__}"
        )
    return str(model)


def _fetch(name: str, trust_remote_code: bool) -> Any:
    is_local = Path(name).exists()
    if not is_local and (name.endswith(".json") or name.startswith(("/", ".", "~"))):
        raise BadInput(f"{name}: there is no such file or folder")
    if Path(name).is_dir() and not Path(name, "config.json").is_file():
        raise BadInput(f"{name}: the folder has no config.json")
    try:
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise BadInput(
                f"{name}: Transformers does not have this architecture, and would have to run code "
                "from the model's repository; pass --trust-remote-code if you trust that code"
            ) from error
        if is_local or not isinstance(error, OSError):
            cause = " ".join(str(error).split())[:300]
            raise BadInput(f"{name}: cannot use this config: {cause}") from error
        raise BadInput(
            f"{name}: cannot get this model's config. Check the name and the network. If the model "
            "is gated, accept its licence and run `hf auth login`. Or pass the path of its "
            f"config.json.\n{first_line(error)}"
        ) from error


def load_config(model: Any, trust_remote_code: bool) -> Any:
    """The config of the text decoder, which a model for images and text has inside it."""
    name = name_of(model)
    is_given = isinstance(model, transformers.PreTrainedConfig)
    config = copy.deepcopy(model) if is_given else _fetch(name, trust_remote_code)
    kind = config.model_type
    is_encoder = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
        config, "is_decoder", False
    )
    config_of_text = config.get_text_config(decoder=True)
    is_causal = type(config_of_text) in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING or (
        "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    )
    if getattr(config, "is_encoder_decoder", False) or is_encoder or not is_causal:
        raise BadInput(
            f"{name}: a {kind} model has an encoder, or does not generate text token by token; "
            "time it with tpusim.compile instead"
        )
    return config_of_text


def build_model(config: Any, name: str, trust_remote_code: bool) -> Any:
    """On the meta device, in bf16."""
    try:
        with torch.device("meta"):
            model = instantiate(config, torch.bfloat16, trust_remote_code)
    except Exception as error:
        raise BadInput(
            f"{name}: Transformers cannot build this config: {first_line(error)}"
        ) from error
    return model


def instantiate(config: Any, dtype: torch.dtype, trust_remote_code: bool = False) -> Any:
    model = transformers.AutoModelForCausalLM.from_config(
        config, dtype=dtype, attn_implementation="eager", trust_remote_code=trust_remote_code
    )
    return model.eval().requires_grad_(False)
