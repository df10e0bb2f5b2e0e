"""Each compiler pass has a lit test of its own, with a case that the pass must leave alone."""

import re

import pytest
from support import ROOT

DEFINITIONS = (ROOT / "compiler/ir/Passes.td").read_text()
FLAGS = re.findall(r'^def \w+\s*:\s*\w*Pass<"([\w-]+)"', DEFINITIONS, re.M)


def test_no_pass_is_overlooked():
    assert len(FLAGS) == len(re.findall(r"^def ", DEFINITIONS, re.M)) > 0


@pytest.mark.parametrize("flag", FLAGS)
def test_a_pass_has_its_lit_test(flag):
    text = (ROOT / f"tests/compiler/{flag}.mlir").read_text()
    assert re.search(rf"^// RUN: .*--{flag}(?![\w-])", text, re.M), "no RUN line runs the pass"
    assert re.search(r"^// Left alone: \S", text, re.M), "no case starts with '// Left alone: WHY'"
