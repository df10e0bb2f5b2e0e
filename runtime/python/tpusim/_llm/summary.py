"""An answer as text for a terminal."""

import textwrap
from typing import Any

from tpusim._llm.options import Options
from tpusim._text import printable, spell_bytes

# In a shorter one, the last request's own latency lowers the rate.
_LONG_REPLAY = 100


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _bound(counters: dict[str, Any]) -> str:
    limits = " and ".join(counters["roofline"]["limits"])
    work, cycles = max(counters["work"].items(), key=lambda entry: entry[1])
    mxu, hbm = (counters[unit]["utilization"] for unit in ("mxu", "hbm"))
    share = cycles / counters["cycles"]
    return f"bound: {limits}; MXU at {mxu:.0%}, HBM at {hbm:.0%}; {work} takes {share:.0%}"


def _cost_rows(answer: dict[str, Any]) -> list[tuple[str, str]]:
    parts = ", ".join(f"{part} {spell_bytes(size)}" for part, size in answer["hbm_bytes"].items())
    return [
        (
            "energy",
            f"{_figure(answer['joules_per_token'])} J for each token, a first-order estimate",
        ),
        ("HBM per chip", f"{spell_bytes(answer['hbm_peak_bytes'])}: {parts}"),
    ]


def _generation_rows(answer: dict[str, Any], options: Options) -> list[tuple[str, str]]:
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
        *_cost_rows(answer),
    ]


def _training_rows(answer: dict[str, Any], options: Options) -> list[tuple[str, str]]:
    counters, rate = answer["train"], answer["tokens_per_s"]
    phases = ", ".join(
        f"{phase} {counters['phases'].get(phase, 0) / counters['cycles']:.1%}"
        for phase in ("forward", "backward", "optimizer")
    )
    host = [("host memory", f"{spell_bytes(answer['host_bytes'])} for each chip")]
    return [
        (
            "workload",
            f"batch {options.sequences}, {options.seq:,} tokens each, remat {options.remat}",
        ),
        ("step", f"{_figure(answer['step_ms'])} ms: {phases}"),
        ("", _bound(counters)),
        (
            "training",
            f"{_figure(rate)} tokens/s, {_figure(rate / answer['chips'])} for each chip, "
            f"MFU {answer['mfu']:.1%}",
        ),
        *_cost_rows(answer),
        *(host if answer["host_bytes"] else []),
    ]


def _ranking_of(answer: dict[str, Any]) -> str:
    rows = [
        ["topology", "sharding", "batch", "tokens/s/chip", "tokens/s", "step, ms", "HBM per chip"]
    ]
    notes = [""]
    for row in answer["search"]:
        rows.append([row["topology"], row["sharding"], str(row["batch"])])
        if "step_ms" in row:
            figures = (row[key] for key in ("tokens_per_s_per_chip", "tokens_per_s", "step_ms"))
            rows[-1] += [*map(_figure, figures), spell_bytes(row["hbm_peak_bytes"])]
        notes.append({"ok": "", "failed": row.get("error")}.get(row["status"], row["status"]))
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    lines = (
        [(str.rjust if i > 1 else str.ljust)(cell, widths[i]) for i, cell in enumerate(row)]
        + [note]
        for row, note in zip(rows, notes, strict=True)
    )
    table = "".join(printable("  ".join(cells)).rstrip() + "\n" for cells in lines)
    has_winner = answer["search"][0]["status"] == "ok"
    return "\n" + table + ("" if has_winner else "No choice both fits and is fast enough.\n")


def _serving_rows(answer: dict[str, Any], options: Options) -> list[tuple[str, str]]:
    serving = answer["serving"]

    def spread(key: str) -> str:
        return ", ".join(f"{p} {_figure(ms)} ms" for p, ms in serving[key].items())

    room = (
        f", with room for {serving['cache_tokens']:,} tokens of cache"
        if serving["cache_tokens"]
        else ""
    )
    overload = []
    if (offered := serving["offered_per_s"]) and serving["requests_per_s"] < 0.9 * offered:
        text = f"{_figure(offered)} requests/s arrive, so the queue and its waits grow to the end"
        overload = [("overloaded", text)] if serving["requests"] >= _LONG_REPLAY else []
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
        *overload,
        ("first token", spread("ttft_ms")),
        ("later tokens", spread("tpot_ms") if serving["tpot_ms"]["p99"] else "there are none"),
        ("HBM per chip", spell_bytes(answer["hbm_peak_bytes"]) + room),
    ]


def summary_of(answer: dict[str, Any], options: Options) -> str:
    count, pod = answer["parameters"], options.pod()
    size = f"{count / 1e9:.2f} billion" if count >= 1e9 else f"{count / 1e6:.3g} million"
    types = f"{options.weights} weights, {options.kv} cache"
    if options.train:
        types = f"{options.state} weights and optimizer state"
    hardware = pod.target if options.search else str(pod)
    if pod.chips > 1 and not options.search:
        hardware += f", sharded as {answer['sharding']}"
    rows = [
        ("model", f"{printable(answer['model'])}, {size} parameters, {types}"),
        ("hardware", hardware),
        ("schedule", f"{options.schedule}: {answer['accuracy']['question']}"),
        ("error", answer["accuracy"]["statement"]),
    ]
    if not options.search:
        rows_of = _training_rows if options.train else _generation_rows
        rows += (_serving_rows if options.serves else rows_of)(answer, options)
    rows += [("" if i else "assumed", text) for i, text in enumerate(answer["assumptions"])]
    return "".join(
        textwrap.fill(text, 100, initial_indent=f"{label:14}", subsequent_indent=" " * 16) + "\n"
        for label, text in rows
    ) + (_ranking_of(answer) if options.search else "")
