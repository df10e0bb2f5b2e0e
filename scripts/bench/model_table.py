"""`./dev models`: rewrites the README's table of well-known language models."""

import re

import tpusim
from bench.measure import ROOT

_HEADING = "| model | weights | v6e chips | sharding | first token | tokens/s | HBM per chip |"
_MODELS = [
    ("Llama-3.1-8B", "bf16", 1), ("Gemma-3-12B", "bf16", 1), ("Qwen3-32B", "bf16", 4),
    ("Mixtral-8x7B", "bf16", 4), ("Llama-3.1-70B", "bf16", 8), ("gpt-oss-120b", "int8", 8),
    ("Llama-3.1-405B", "int8", 16), ("DeepSeek-V3", "int8", 32),
]  # fmt: skip


def _row_of(model: str, weights: str, chips: int) -> str:
    config = ROOT / f"examples/models/{model}.json"
    answer = tpusim.llm(config, batch=8, weights=weights, topology=chips)
    cells = [model, weights, str(chips), answer["sharding"], f"{answer['ttft_ms']:,.0f} ms"]
    cells += [f"{answer['tokens_per_s']:,.0f}", f"{answer['hbm_peak_bytes'] / 2**30:.1f} GiB"]
    print(row := f"| {' | '.join(cells)} |", flush=True)
    return row


def main() -> None:
    lines = [_HEADING, "|---|---|--:|---|--:|--:|--:|", *(_row_of(*model) for model in _MODELS)]
    readme, table = ROOT / "README.md", re.compile(re.escape(_HEADING) + r"(\n\|.*)*")
    readme.write_text(table.sub("\n".join(lines), readme.read_text()))


main()
