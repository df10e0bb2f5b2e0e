"""What tpuc runs for a file that only PyTorch or JAX can read.

The arguments are MODEL STABLEHLO ERROR, the last two to be written, then `--shape`'s.
"""

import sys
from pathlib import Path

from tpusim._errors import BadInput
from tpusim._staging import stage_jax_export, stage_torch


def _parse_shape(flag: str) -> tuple[str, tuple[int, ...]]:
    name, _, text = flag.rpartition("=")
    sizes = text.split("x")
    if not name or not all(size.isdecimal() for size in sizes):
        raise BadInput(f"--shape {flag} is not of the form NAME=8x128")
    return name, tuple(map(int, sizes))


def main(arguments: list[str]) -> int:
    model, text, message = map(Path, arguments[:3])
    try:
        if model.suffix == ".pt2":
            stage_torch(model, None, None, dict(map(_parse_shape, arguments[3:])), text)
        else:
            stage_jax_export(model.read_bytes(), text)
    except BadInput as error:
        named = str(error).startswith(str(model))
        message.write_text(str(error) if named else f"{model}: {error}", encoding="utf-8")
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
