"""The list that `./dev quick` runs follows the tests when they are renamed."""

from pathlib import Path

FOLDER = Path(__file__).parent


def test_each_line_names_a_test():
    lines = (FOLDER / "quick.txt").read_text().splitlines()
    entries = [line.partition("::") for line in lines if line and not line.startswith("#")]
    assert entries
    for file, _, name in entries:
        source = (FOLDER / file).read_text()
        assert not name or f"\ndef {name}(" in source, f"{file} has no {name}"
