"""The first screen of the terminal and of the page shows the largest cost and the next step."""

import pytest
from report_support import (
    flax_step,
    in_browser,
    line_of,
    llama_prefill,
    matmul_body,
    pallas_matmul,
)
from support import succeed

VISIBLE = """
    const isVisible = node => node.getBoundingClientRect().bottom <= innerHeight;
    const textOf = selector => [...document.querySelectorAll(selector)].filter(isVisible)
        .map(node => node.textContent).join(" ");
    return [textOf("#modules tr"), textOf("#advice li:first-child"),
            document.documentElement.scrollWidth <= innerWidth];"""


@pytest.mark.parametrize(
    ("make", "cost", "step"),
    [
        (lambda: flax_step(schedule="xla"), ["Block_0-2", "SelfAttention_0"], "flash attention"),
        (lambda: llama_prefill(schedule="xla"), ["layers.0-3", "self_attn"], "flash attention"),
        (lambda: pallas_matmul(128, 128, 128), [line_of(matmul_body, "jnp.dot")], "larger blocks"),
    ],
    ids=["flax", "hugging-face", "pallas"],
)
def test_the_largest_cost_and_the_next_step(workspace, make, cost, step):
    make().save("model.tpux")
    lines = succeed("tpusim", "run", "model.tpux", "--what-if", "--html", "p.html").splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    terminal = " ".join(" ".join(lines).split()).split("Next step:")
    *page, fits = in_browser(workspace / "p.html", VISIBLE)
    assert fits
    for modules, advice in (terminal, page):
        assert all(name in modules for name in cost)
        assert step in advice


def test_a_page_of_50000_kernels_draws_few_elements_and_finds_any_kernel(workspace):
    names = [f"net.layer{i // 10}.part{i % 10}" for i in range(50_000)]
    lines = [f".kernel {name}, module={name}" for name in names]
    lines += [f"kernel {name}\ns.add r0, r0, {i}" for i, name in enumerate(names)]
    (workspace / "many.s").write_text("\n".join([*lines, "halt"]))
    succeed("tpuc", "many.s")
    succeed("tpusim", "run", "many.tpux", "--html", "p.html")
    assert (workspace / "p.html").stat().st_size < 12e6
    elements, found = in_browser(workspace / "p.html", """
        const elements = document.querySelectorAll("*").length;
        byId("filter").value = "layer4321.part7";
        byId("filter").dispatchEvent(new Event("input"));
        return [elements, [...byId("kernels").tBodies[0].rows].map(r => r.cells[0].textContent)];
        """)  # fmt: skip
    assert elements < 10_000
    assert found == ["net.layer4321.part7"]
