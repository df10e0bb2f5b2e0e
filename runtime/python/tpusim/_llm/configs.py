"""Finds a model's config, and builds the model from it without weights."""

import copy
import json
import os
import re
import textwrap
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from tpusim._children import temporary_folder
from tpusim._errors import BadInput, first_line

_SIZES = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "vocab_size",
)


def name_of(model: Any) -> str:
    if isinstance(model, transformers.PreTrainedConfig):
        return str(model.name_or_path or model.model_type)
    if not isinstance(model, str | os.PathLike):
        raise BadInput(
            f"a model is a name, a folder, a config.json or a config, not a {type(model).__name__}"
        )
    return str(model)


def _read(path: Path) -> dict[str, Any]:
    if path.is_dir():
        path /= "config.json"
    try:
        stated = json.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise BadInput(f"{path}: cannot read: {error.strerror}") from error
    except ValueError as error:
        raise BadInput(f"{path}: not a valid JSON file: {error}") from error
    if not isinstance(stated, dict):
        raise BadInput(f"{path}: a config must be a JSON object")
    return stated


def _fetch(name: str, trust_remote_code: bool) -> tuple[Any, dict[str, Any] | None]:
    """Also returns what a local file states."""
    is_local = Path(name).exists()
    if not is_local and (name.endswith(".json") or name.startswith(("/", ".", "~"))):
        raise BadInput(f"{name}: there is no such file or folder")
    stated = _read(Path(name)) if is_local else None
    try:
        with temporary_folder() as folder:
            # Transformers reads no byte order mark. A model's own code lies beside its config.
            (folder / "config.json").write_text(json.dumps(stated), encoding="utf-8")
            source = folder if is_local and not trust_remote_code else name
            read = transformers.AutoConfig.from_pretrained
            return read(source, trust_remote_code=trust_remote_code), stated
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise BadInput(
                f"{name}: Transformers does not have this architecture, and would have to run code "
                "from the model's repository; pass --trust-remote-code if you trust that code"
            ) from error
        if is_local or not isinstance(error, OSError):
            cause = textwrap.shorten(str(error).replace(str(folder), name), 300, placeholder=" ...")
            raise BadInput(f"{name}: cannot use this config: {cause}") from error
        raise BadInput(
            f"{name}: cannot get this model's config. Check the name and the network. If the model "
            "is gated, accept its licence and run `hf auth login`. Or pass the path of its "
            f"config.json.\n{first_line(error)}"
        ) from error


def _check_sizes(config: Any, name: str) -> None:
    """Transformers builds such a model, which then fails without naming the cause."""
    sizes = {key: x for key, x in config.to_dict().items() if isinstance(x, int)}
    for key in (config.attribute_map.get(key, key) for key in (*_SIZES, "num_key_value_heads")):
        if sizes.get(key, 1) < 1:
            raise BadInput(f"{name}: {key} is {sizes[key]}, but must be positive")
    heads = sizes.get("num_key_value_heads", 1)
    if sizes.get("num_attention_heads", heads) % heads:
        raise BadInput(
            f"{name}: num_key_value_heads is {heads}, but must divide num_attention_heads"
        )
    for key in ("num_local_experts", "num_experts", "n_routed_experts"):
        if 0 < sizes.get(key, 0) < sizes.get("num_experts_per_tok", 0):
            raise BadInput(f"{name}: num_experts_per_tok is more than {key}, which is {sizes[key]}")


def _assumptions_about(whole: Any, config: Any, stated: dict[str, Any] | None) -> list[str]:
    said = []
    if stated is not None and config is whole:
        spellings = ((key, config.attribute_map.get(key, key)) for key in _SIZES)
        missing = [
            f"{own} is {vars(config)[own]}"
            for key, own in spellings
            if own in vars(config) and key not in stated and own not in stated
        ]
        if missing:
            said.append(f"the config leaves out some sizes, so by default {', '.join(missing)}")
    if getattr(whole, "quantization_config", None):
        said.append("the config's own quantization is not used; --weights chooses one")
    classes = getattr(whole, "architectures", None) or []
    if any(re.search("Classification|QuestionAnswering", name) for name in classes):
        said.append("the model has a head that generates text, not the one that its config names")
    return said


def load_config(model: Any, trust_remote_code: bool) -> tuple[Any, list[str]]:
    """The config of the text decoder, which a model for images and text has inside it. Also returns
    what is assumed about it."""
    name = name_of(model)
    is_given = isinstance(model, transformers.PreTrainedConfig)
    config, stated = (copy.deepcopy(model), None) if is_given else _fetch(name, trust_remote_code)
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
            f"{name}: a {kind} model has an encoder, or Transformers has no class that "
            "generates text with its decoder alone; time it with tpusim.compile instead"
        )
    _check_sizes(config_of_text, name)
    said = _assumptions_about(config, config_of_text, stated)
    if getattr(config, "auto_map", None) and not trust_remote_code:
        said.append("Transformers' own code for this family runs, not that of the repository")
    return config_of_text, said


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
