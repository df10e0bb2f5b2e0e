"""What tpuc runs for a file that only PyTorch or JAX can read.

The arguments are MODEL STABLEHLO WEIGHTS ERROR, the last three to be written, then `--shape`'s.
"""

import sys
from pathlib import Path

from tpusim._errors import BadInput


def _parse_shape(flag: str) -> tuple[str, tuple[int, ...]]:
    name, _, text = flag.rpartition("=")
    sizes = text.split("x")
    if not name or not all(size.isdecimal() for size in sizes):
        raise BadInput(f"--shape {flag} is not of the form NAME=8x128")
    return name, tuple(map(int, sizes))


def _convert(model: Path, text: Path, weights: Path, shapes: list[str]) -> None:
    if model.suffix != ".pt2":
        from tpusim._jax import stablehlo_of

        text.write_text(stablehlo_of(model.read_bytes()), encoding="utf-8")
        return

    from tpusim._torch.exporting import load_archive
    from tpusim._torch.importer import write_stablehlo
    from tpusim._torch.shapes import with_static_shapes

    bound = dict(map(_parse_shape, shapes))
    write_stablehlo(with_static_shapes(load_archive(model), bound), text, weights)


def main(arguments: list[str]) -> int:
    model, text, weights, message = map(Path, arguments[:4])
    try:
        _convert(model, text, weights, arguments[4:])
    except BadInput as error:
        named = str(error).startswith(str(model))
        message.write_text(str(error) if named else f"{model}: {error}", encoding="utf-8")
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
