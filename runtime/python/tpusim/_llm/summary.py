"""An answer as text for a terminal."""

import textwrap
from typing import Any

from tpusim._llm.options import Options, Pod
from tpusim._text import printable


def spell_bytes(count: float) -> str:
    return f"{count / 2**30:.2f} GiB" if count >= 2**30 else f"{count / 2**20:.1f} MiB"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _bound(counters: dict[str, Any]) -> str:
    limits = " and ".join(counters["roofline"]["limits"])
    work, cycles = max(counters["work"].items(), key=lambda entry: entry[1])
    mxu, hbm = (counters[unit]["utilization"] for unit in ("mxu", "hbm"))
    share = cycles / counters["cycles"]
    return f"bound: {limits}; MXU at {mxu:.0%}, HBM at {hbm:.0%}; {work} takes {share:.0%}"


def _generation_rows(answer: dict[str, Any], options: Options) -> list[tuple[str, str]]:
    parts = ", ".join(f"{part} {spell_bytes(size)}" for part, size in answer["hbm_bytes"].items())
    step_ms, rate = answer["decode"]["time_us"] / 1e3, answer["tokens_per_s"]
    return [
        (
            "workload",
            f"batch {options.sequences}, {options.prompt:,} tokens of prompt, "
            f"{options.generate:,} generated",
        ),
        ("first token", f"{_figure(answer['ttft_ms'])} ms"),
        ("", _bound(answer["prefill"])),
        (
            "decoding",
            f"{_figure(rate)} tokens/s, {_figure(rate / answer['chips'])} for each chip, "
            f"{_figure(step_ms)} ms for each step",
        ),
        ("", _bound(answer["decode"])),
        (
            "energy",
            f"{_figure(answer['joules_per_token'])} J for each token, a first-order estimate",
        ),
        ("HBM per chip", f"{spell_bytes(answer['hbm_peak_bytes'])}: {parts}"),
    ]


def _serving_rows(answer: dict[str, Any], options: Options) -> list[tuple[str, str]]:
    serving = answer["serving"]

    def spread(key: str) -> str:
        return ", ".join(f"{p} {_figure(ms)} ms" for p, ms in serving[key].items())

    room = (
        f", with room for {serving['cache_tokens']:,} tokens of cache"
        if serving["cache_tokens"]
        else ""
    )
    return [
        (
            "workload",
            f"{serving['requests']:,} requests in {_figure(serving['duration_s'])} s, "
            f"at most {options.sequences} at once",
        ),
        (
            "throughput",
            f"{_figure(serving['tokens_per_s'])} generated tokens/s, "
            f"{_figure(serving['requests_per_s'])} requests/s",
        ),
        ("first token", spread("ttft_ms")),
        ("later tokens", spread("tpot_ms")),
        ("HBM per chip", spell_bytes(answer["hbm_peak_bytes"]) + room),
    ]


def summary_of(answer: dict[str, Any], options: Options, pod: Pod) -> str:
    count = answer["parameters"]
    size = f"{count / 1e9:.2f} billion" if count >= 1e9 else f"{count / 1e6:.3g} million"
    name = printable(answer["model"])
    rows = [
        ("model", f"{name}, {size} parameters, {options.weights} weights, {options.kv} cache"),
        ("hardware", str(pod) + (f", sharded as {answer['sharding']}" if pod.chips > 1 else "")),
        ("schedule", f"{options.schedule}: {answer['accuracy']['question']}"),
        ("error", answer["accuracy"]["statement"]),
        *(_serving_rows if options.serves else _generation_rows)(answer, options),
        *(("" if i else "assumed", text) for i, text in enumerate(answer["assumptions"])),
    ]
    return "".join(
        textwrap.fill(text, 100, initial_indent=f"{label:14}", subsequent_indent=" " * 16) + "\n"
        for label, text in rows
    )
