"""What an answer means, and the error that `./dev validate-llm` has measured for its kind."""

import json
from pathlib import Path
from typing import Any

from tpusim._llm.options import Options, Pod

RECORD = Path(__file__).with_name("errors.json")
_QUESTIONS = {
    "xla": "what a real chip would get from XLA, with tuned kernels for attention and experts",
    "best": "what tuned code could get from this chip, which XLA often does not reach",
}


def accuracy_of(options: Options, pod: Pod) -> dict[str, Any]:
    recorded = json.loads(RECORD.read_text("utf-8"))["train" if options.train else "decode"]
    error, statement = None, "None was measured for this schedule."
    if options.schedule == "xla":
        error = recorded["mean"]
        statement = (
            f"{'Training' if options.train else 'Decode'} steps are off by {error:.0%} on average "
            f"from {recorded['rows']} timings of {recorded['of']}."
        )
        statement += (
            f" That is {recorded['dense']:.0%} for dense models, and {recorded['experts']:.0%} "
            "for those with experts."
            if options.train
            else " Those also guided the compiler."
        )
        lacking = ["for prefill"] * (not options.train)
        lacking += ["on this target"] * (pod.target not in recorded["targets"] or bool(options.set))
        statement += f" None was measured {', or '.join(lacking)}." if lacking else ""
    return {"question": _QUESTIONS[options.schedule], "statement": statement, "error": error}
