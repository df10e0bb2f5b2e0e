"""What `tpuc model.pt2` runs: MODEL STABLEHLO WEIGHTS ERROR, the last three to be written."""

import sys
from pathlib import Path

from tpusim._errors import BadInput
from tpusim._torch.exporting import load_archive
from tpusim._torch.importer import write_stablehlo


def main(model: Path, text: Path, weights: Path, message: Path) -> int:
    try:
        write_stablehlo(load_archive(model), text, weights)
    except BadInput as error:
        named = str(error).startswith(str(model))
        message.write_text(str(error) if named else f"{model}: {error}", encoding="utf-8")
        return 2
    return 0


sys.exit(main(*map(Path, sys.argv[1:])))
