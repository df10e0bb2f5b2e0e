"""Prints simulated efficiency, then the tools' own speed. Arguments pick some of the parts."""

import os
import sys

import torch

from bench import cliffs, efficiency, pods, scalesim, sparse, speed
from bench.measure import heading

PARTS = {
    "efficiency": efficiency.main,
    "programs": cliffs.programs,
    "cliffs": cliffs.main,
    "sparse": sparse.main,
    "speed": speed.main,
    "scalesim": scalesim.main,
    "pods": pods.main,
}


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in PARTS]:
        print(f"no part '{unknown[0]}'; there are {', '.join(PARTS)}", file=sys.stderr)
        return 2
    # Children inherit this, so both sides of every ratio have one thread's worth.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    for name in names or PARTS:
        if name == "efficiency":
            heading("workload, in bf16", "target", "simulated")
        elif name in ("speed", "scalesim"):
            heading("what", "against", "result")
        PARTS[name]()
    return 0


sys.exit(main(sys.argv[1:]))
