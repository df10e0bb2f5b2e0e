"""Ranks topologies, shardings and batches. Each choice is a point for the sweep's workers."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tpusim._errors import BadInput
from tpusim._llm.decoder import Decoder
from tpusim._llm.options import Pod, Sharding
from tpusim._llm.placements import POD_SIZES, plain_shardings
from tpusim._sweep.measure import Model, Outcome
from tpusim._sweep.workers import connect
from tpusim._text import printable

ASSUMPTIONS = ["each choice assumes what its own run of tpusim llm says, such as even routing"]
_TRIED_PODS = 3
# For each group of chips that shares a batch.
_SEQUENCES = {"generate": (1, 8, 32, 128), "train": (1, 2, 4)}
_PASSED_ON = ("schedule", "prompt", "generate", "weights", "kv", "train", "seq", "remat", "state")


class _Choice(NamedTuple):
    pod: Pod
    sharding: Sharding
    batch: int


def _choices_on(decoder: Decoder, pod: Pod, *, compares_pods: bool) -> Iterator[_Choice]:
    options = decoder.options
    given = options.given_sharding
    for sharding in [given] if given else plain_shardings(decoder, pod, options.batch or pod.chips):
        # Replicas of a smaller pod give what that pod gives, for each chip.
        if compares_pods and sharding.data > 1 and not options.batch:
            continue
        groups = sharding.data * sharding.fsdp * sharding.expert
        counts = _SEQUENCES["train" if options.train else "generate"]
        for batch in [options.batch] if options.batch else [n * groups for n in counts]:
            yield _Choice(pod, sharding, batch)


def _choices(decoder: Decoder) -> list[_Choice]:
    """What the user has given is fixed. The pods are the smallest few that hold the weights."""
    options = decoder.options
    if options.topology is not None or options.given_sharding:
        return list(_choices_on(decoder, options.pod(), compares_pods=False))
    on_pods = (list(_choices_on(decoder, options.pod(n), compares_pods=True)) for n in POD_SIZES)
    return [x for some in itertools.islice(filter(None, on_pods), _TRIED_PODS) for x in some]


def _point_of(decoder: Decoder, choice: _Choice) -> Model:
    options = decoder.options
    flags = [f"--topology={choice.pod.topology}", f"--batch={choice.batch}"]
    flags += [f"--sharding={choice.sharding}"] * (choice.pod.chips > 1)
    for name, value in options.changed().items():
        flag = f"--{name.replace('_', '-')}"
        if name in (*_PASSED_ON, "no_sample", "trust_remote_code"):
            flags.append(flag if value is True else f"{flag}={value}")
    # A config that needs its repository's code must be read from there.
    if options.trust_remote_code:
        folder = Path(decoder.name)
        name = str(folder.resolve()) if folder.exists() else decoder.name
        return Model(name, b"", tuple(flags), None, is_llm=True)
    return Model("config.json", decoder.config_text.encode(), tuple(flags), None, is_llm=True)


def _row_of(choice: _Choice, outcome: Outcome, most_ms: float | None) -> dict[str, Any]:
    row: dict[str, Any] = {"topology": choice.pod.shape, "chips": choice.pod.chips}
    row |= {"sharding": str(choice.sharding), "batch": choice.batch}
    if "error" in outcome:
        if " does not fit " in outcome["error"]:
            return row | {"status": "does not fit"}
        return row | {"status": "failed", "error": outcome["error"]}
    step_ms = outcome["time_us"] / 1e3
    row["status"] = "too slow" if most_ms and step_ms > most_ms else "ok"
    row |= {"tokens_per_s_per_chip": outcome["tokens_per_s"] / choice.pod.chips, "step_ms": step_ms}
    return row | {
        k: outcome[k] for k in ("tokens_per_s", "ttft_ms", "hbm_peak_bytes") if k in outcome
    }


def rank(decoder: Decoder) -> list[dict[str, Any]]:
    """The best choice comes first, and those that do not qualify last. Progress goes to stderr."""
    options, choices = decoder.options, _choices(decoder)
    decoder.check_length(options.seq if options.train else options.prompt + options.generate)
    if not choices:
        raise BadInput(
            f"the weights of {decoder.name} do not fit {options.pod()}; leave out --topology, and "
            "the search finds pods that hold them"
        )
    print(f"choices to time: {len(choices)}", file=sys.stderr, flush=True)
    work = {str(i): (_point_of(decoder, x), x.pod.file) for i, x in enumerate(choices)}
    rows: dict[int, dict[str, Any]] = {}
    with (
        connect(options.cluster, options.jobs) as workers,
        contextlib.closing(workers.run(work, workers.build())) as outcomes,
    ):
        for key, outcome in outcomes:
            row = rows[int(key)] = _row_of(choices[int(key)], outcome, options.latency_ms)
            rate = row.get("tokens_per_s_per_chip")
            result = (
                f"{rate:,.1f} tokens/s for each chip" if rate else row.get("error", row["status"])
            )
            line = f"{row['topology']}, sharding {row['sharding']}, batch {row['batch']}: {result}"
            print(printable(f"[{len(rows)}/{len(work)}] {line}"), file=sys.stderr, flush=True)
    ranked = sorted(
        (row for _, row in sorted(rows.items())),
        key=lambda row: (row["status"] != "ok", -row.get("tokens_per_s_per_chip", 0)),
    )
    if all(row["status"] == "failed" for row in ranked):
        raise BadInput(f"every choice failed, the first with: {ranked[0]['error']}")
    return ranked
