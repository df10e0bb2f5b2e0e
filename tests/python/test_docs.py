"""The docs against the files that they name, and their examples against the output shown."""

import itertools
import re
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support import BIN, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FOLDERS = ["cmake", "compiler", "docs", "examples", "include", "runtime", "scripts", "sim",
           "tests", "tools", "validation"]  # fmt: skip
SOURCE_PATH = re.compile(rf"(?<![\w/.-])(?:{'|'.join(FOLDERS)})/[\w/.*-]*[\w/*]")
SOURCE_NAME = re.compile(r"\w+\.(cpp|h|td|py)")


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def tokens_of(page, *kinds):
    tokens = (inner for token in parse(page) for inner in token.children or [token])
    return [token for token in tokens if token.type in kinds]


def links_of(page):
    """Each relative link, as the file that it leads to and an anchor in it."""
    for token in tokens_of(page, "link_open", "image"):
        url = token.attrs.get("href") or token.attrs["src"]
        if "://" not in url:
            path, _, anchor = url.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """As GitHub derives them from the headings."""
    headings = [
        inline.content
        for opening, inline in itertools.pairwise(parse(page))
        if opening.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert {index, *(path for path, _ in links_of(index))} == set(ROOT.glob("docs/**/*.md"))


def test_every_source_file_that_a_page_names_exists():
    names = {path.name for folder in FOLDERS for path in (ROOT / folder).rglob("*")}
    missing = []
    for page in PAGES:
        for code in (token.content for token in tokens_of(page, "code_inline", "fence")):
            paths = SOURCE_PATH.findall(code)
            missing += [f"{page.name}: {path}" for path in paths if not any(ROOT.glob(path))]
            if SOURCE_NAME.fullmatch(code) and code not in names | {"tpu_info.py"}:  # JAX's
                missing.append(f"{page.name}: {code}")
    assert missing == []


def follow(blocks, capsys):
    """Runs code blocks in order. A `text` block is what the Python before it must print."""
    variables = {"__name__": "example"}
    for block in blocks:
        if block.info == "text":
            assert capsys.readouterr().out.strip() == block.content.strip()
        elif block.info == "sh":
            subprocess.run(block.content, shell=True, check=True, capture_output=True)
        elif block.info == "python":
            try:
                exec(compile(block.content, "example.py", "exec"), variables)
            except OSError as error:
                if "from_pretrained" in block.content:
                    pytest.skip(f"cannot download the model: {str(error).splitlines()[0]}")
                raise
    assert capsys.readouterr().out == "", "the page does not show all that it prints"


@pytest.mark.pretrained
def test_the_tutorial_prints_what_it_shows(workspace, capsys):
    Path("build").mkdir()
    Path("build/bin").symlink_to(BIN)
    installation, *blocks = tokens_of(ROOT / "docs/tutorial.md", "fence")
    assert "./dev" in installation.content
    follow(blocks, capsys)
    assert "distilbert.transformer.layer.0.ffn.lin2" in Path("build/report.html").read_text()


def test_the_guide_to_devices_prints_what_it_shows(capsys):
    follow(tokens_of(ROOT / "docs/guides/device.md", "fence"), capsys)


def test_the_guide_to_experts_prints_what_it_shows(capsys):
    follow(tokens_of(ROOT / "docs/guides/experts.md", "fence"), capsys)


def test_the_guide_to_quantized_models_prints_what_it_shows(capsys):
    follow(tokens_of(ROOT / "docs/guides/quantized.md", "fence"), capsys)


def test_the_guide_to_reports_prints_what_it_shows(capsys):
    follow(tokens_of(ROOT / "docs/guides/reports.md", "fence"), capsys)
