"""The build's check that a folder includes only the folders that it declares."""

import subprocess

import pytest
from support import ROOT


@pytest.mark.parametrize(
    ("line", "is_allowed"),
    [
        ('#include "sim/isa/Isa.h"', True),
        ('#include "tpusim/Error.h"', True),
        ('#include "mlir/IR/Builders.h"', True),
        ('#include "sim/program/Executable.h"', False),
        ("#  include <compiler/ir/Machine.h>", False),
        ('#include "../program/Executable.h"', False),
        ('#include "tpusim/Device.h"', False),
    ],
)
def test_an_include_of_an_undeclared_folder_fails(tmp_path, line, is_allowed):
    source = tmp_path / "Source.cpp"
    source.write_text(line + "\n")
    settings = ["-DFOLDER=sim/isa", f"-DFILES={source}", "-DVISIBLE=sim/isa;tpusim/Error.h"]
    command = ["cmake", *settings, "-P", ROOT / "cmake/CheckIncludes.cmake"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode == 0) == is_allowed
    assert ("Source.cpp" in done.stderr) != is_allowed
