"""`./dev validate-llm`: the steps of `tpusim llm` against those of real pods."""

import argparse
import concurrent.futures
import csv
import functools
import json
import re
import statistics
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import tpusim
from silicon.rows import ROOT
from tpusim._llm.accuracy import RECORD

_PAGE = ROOT / "docs/reference/validation.md"
# The source gives only the cache's capacity. Its kernel reads the filled part, and its times for
# the prefill allow at most 900 tokens there. These make a mean context of 512.
_LENGTHS = {"prompt": 448, "generate": 129}
_ALLOWED_GROWTH = 0.002
_HEADING = "| model | chips | sharding | {} | measured, ms | predicted, ms | error |"


class _Comparison(NamedTuple):
    row: dict[str, str]
    workload: str
    answer: dict[str, Any]

    @property
    def error(self) -> float:
        return float(self.answer["time_us"]) / float(self.row["time_us"]) - 1

    @property
    def counts(self) -> bool:
        return self.row.get("held_out", "1") == "1"

    def __str__(self) -> str:
        row, answer = self.row, self.answer
        times = (f"{us / 1e3:,.1f}" for us in (float(row["time_us"]), answer["time_us"]))
        cells = [row["model"], f"{answer['chips']} x {row['target']}", f"`{answer['sharding']}`"]
        cells += [self.workload, *times, f"{self.error:+.0%}{'' if self.counts else ' (tuned)'}"]
        return f"| {' | '.join(cells)} |"


def _answer(model: str, **options: Any) -> dict[str, Any]:
    answer = tpusim.llm(ROOT / f"examples/models/{model}.json", **options)
    time_us = answer["train" if "train" in answer else "decode"]["time_us"]
    return {"chips": answer["chips"], "sharding": answer["sharding"], "time_us": time_us}


_decode_answer = functools.cache(_answer)


def _compare_decode(row: dict[str, str]) -> _Comparison:
    given = {key: row[key] for key in ("target", "topology", "weights", "sharding")}
    answer = _decode_answer(
        row["model"], batch=int(row["batch"]), kv=row["kv_cache"], **given, **_LENGTHS
    )
    return _Comparison(row, f"{row['batch']}, {row['context']}", answer)


def _compare_training(row: dict[str, str]) -> _Comparison:
    given: dict[str, Any] = {key: row[key] for key in ("target", "sharding", "remat", "state")}
    given |= {key: int(row[key]) for key in ("batch", "seq")}
    given["set"] = {"hbm.gib": float(row["hbm_gib"])} if row["hbm_gib"] else None
    answer = _answer(row["model"], train=True, **given)
    workload = f"{row['batch']} x {row['seq']}, {row['remat']}"
    return _Comparison(row, workload, answer)


_KINDS = {
    "decode": ("decode.csv", "batch, cache's capacity", _compare_decode),
    "train": ("training.csv", "batch x tokens, remat", _compare_training),
}


def _comparisons(kind: str) -> Iterator[_Comparison]:
    name, _, compare = _KINDS[kind]
    with (
        (ROOT / "validation/llm" / name).open() as file,
        concurrent.futures.ProcessPoolExecutor(2) as pool,
    ):
        # The three rows of a decode step follow each other, and share one answer.
        rows, together = csv.DictReader(file), 3 if kind == "decode" else 1
        for comparison in pool.map(compare, rows, chunksize=together):
            print(comparison, flush=True)
            yield comparison


def _figures_of(comparisons: list[_Comparison]) -> dict[str, Any]:
    counted = [x for x in comparisons if x.counts]
    models, targets = (sorted({x.row[key] for x in counted}) for key in ("model", "target"))
    named = models[0] if len(models) == 1 else f"{len(models)} models"
    by_kind = {
        kind: round(statistics.fmean(errors), 3)
        for kind, mark in (("dense", "0"), ("experts", "1"))
        if (errors := [abs(x.error) for x in counted if x.row.get("has_experts") == mark])
    }
    return by_kind | {
        "mean": round(statistics.fmean(abs(x.error) for x in counted), 3),
        "rows": len(counted),
        "of": f"{named} on pods of {', '.join(targets)}",
        "targets": targets,
    }


def _rewrite_table(kind: str, comparisons: list[_Comparison], figures: dict[str, Any]) -> None:
    heading = _HEADING.format(_KINDS[kind][1])
    lines = [heading, "|---|---|---|---|--:|--:|--:|", *map(str, comparisons)]
    lines.append(f"| **mean absolute error** | | | | | | **{figures['mean']:.1%}** |")
    table = re.compile(re.escape(heading) + r"(\n\|.*)*")
    _PAGE.write_text(table.sub("\n".join(lines), _PAGE.read_text()))


def main() -> int:
    parser = argparse.ArgumentParser("./dev validate-llm")
    parser.add_argument("--only", choices=_KINDS, help="compare one kind of step")
    parser.add_argument("--update", action="store_true", help="record the errors")
    options = parser.parse_args()
    recorded, has_grown = json.loads(RECORD.read_text()), False
    for kind in [options.only] if options.only else _KINDS:
        comparisons = list(_comparisons(kind))
        figures = _figures_of(comparisons)
        print(f"The mean error for {kind} is {figures['mean']:.1%}.")
        if options.update:
            recorded[kind] = figures
            RECORD.write_text(json.dumps(recorded, indent=1) + "\n")
            _rewrite_table(kind, comparisons, figures)
        has_grown |= figures["mean"] > recorded[kind]["mean"] + _ALLOWED_GROWTH
    return int(has_grown)


sys.exit(main())
