"""`./dev validate-llm`: the decode steps of `tpusim llm` against those of a real pod."""

import argparse
import csv
import functools
import json
import statistics
import sys

from silicon.rows import ROOT
from tpusim._llm.accuracy import RECORD
from tpusim._llm.decoder import Decoder, Placement, time_at
from tpusim._llm.options import Options, Sharding
from tpusim._llm.steps import Steps

# The source gives only the cache's capacity. Its kernel reads the filled part, and its times for
# the prefill allow at most 900 tokens there.
_CONTEXT = 512
_ALLOWED_GROWTH = 0.002


def main() -> int:
    parser = argparse.ArgumentParser("./dev validate-llm")
    parser.add_argument("--update", action="store_true", help="record the error")
    updates = parser.parse_args().update
    with (ROOT / "validation/llm/decode.csv").open() as file:
        rows = list(csv.DictReader(file))
    keys = ("model", "target", "topology", "weights", "kv_cache")
    ((model, target, topology, weights, kv),) = {tuple(row[key] for key in keys) for row in rows}
    options = Options(target=target, topology=topology, weights=weights, kv=kv)
    decoder = Decoder(ROOT / f"examples/models/{model}.json", options)
    steps = Steps(decoder.model, max(int(row["context"]) for row in rows), kv)
    steps.prefill(1, 2)
    exported = functools.cache(lambda batch: steps.extend(batch, 1))

    @functools.cache
    def predict(batch: int, sharding: str) -> float:
        placement = Placement(options.pod(), Sharding.parse(sharding))
        return float(time_at(decoder.compile(exported(batch), placement), _CONTEXT)["time_us"])

    errors = []
    for row in rows:
        predicted, measured = predict(int(row["batch"]), row["sharding"]), float(row["time_us"])
        errors.append(predicted / measured - 1)
        print(
            f"{row['sharding']}, batch {row['batch']}, capacity {row['context']}: "
            f"{predicted:.0f} us against {measured:.0f} ({errors[-1]:+.1%})",
            flush=True,
        )
    mean = statistics.fmean(map(abs, errors))
    print(f"The mean error is {mean:.1%}.")
    if updates:
        pod = f"{model} on {options.pod().chips} x {target}"
        figures = {"mean": round(mean, 3), "rows": len(rows), "of": pod, "target": target}
        RECORD.write_text(json.dumps({"decode": figures}, indent=1) + "\n")
    return int(mean > json.loads(RECORD.read_text())["decode"]["mean"] + _ALLOWED_GROWTH)


sys.exit(main())
