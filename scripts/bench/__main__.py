"""Prints simulated efficiency, then the tools' own speed. Arguments pick some of the parts."""

import sys

import torch

from bench import cliffs, efficiency, language_models, pods, scalesim, sparse, speed
from bench.measure import heading, on_processors

PARTS = {
    "efficiency": efficiency.main,
    "programs": cliffs.programs,
    "cliffs": cliffs.main,
    "sparse": sparse.main,
    "speed": speed.main,
    "scalesim": scalesim.main,
    "pods": pods.main,
    "llm": language_models.main,
}


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in PARTS]:
        print(f"no part '{unknown[0]}'; there are {', '.join(PARTS)}", file=sys.stderr)
        return 2
    torch.set_num_threads(1)
    for name in names or PARTS:
        if name == "efficiency":
            heading("workload, in bf16", "target", "simulated")
        elif name in ("speed", "scalesim"):
            heading("what", "against", "result")
        # Both sides of every ratio have one thread's worth, unless it says otherwise.
        with on_processors(1):
            PARTS[name]()
    return 0


sys.exit(main(sys.argv[1:]))
