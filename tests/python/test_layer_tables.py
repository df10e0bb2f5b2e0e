"""SCALE-Sim's tables of layers, as people keep them."""

import ml_dtypes
import numpy as np
import pytest
import torch
from support import assert_close, fail, succeed, tool

import tpusim

HEADER = "Layer, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Filters, Strides"
ROWS = [
    "Conv1, 20, 17, 7, 3, 3, 8, 2",
    "block/DP, 9, 9, 3, 3, 4, 2, 1",
    "Conv1, 1, 1, 1, 1, 16, 10, 1",
]
CLEAN = "\n".join([HEADER, *ROWS])


def compiled(workspace, text):
    (workspace / "t.csv").write_bytes(text.encode())
    succeed("tpuc", "t.csv")
    return tpusim.load("t.tpux")


def work_of(program):
    return [(k["name"], k["cycles"], k["mxu"]["useful_macs"]) for k in program.time()["kernels"]]


def small_integers(program):
    generator = np.random.default_rng(0)
    return [generator.integers(-1, 2, x.shape).astype(ml_dtypes.bfloat16) for x in program.inputs]


def test_each_row_is_a_convolution_and_a_kernel_of_its_name(workspace):
    program = compiled(workspace, CLEAN)
    inputs = small_integers(program)
    result = program.run(*inputs)
    kernels = result.counters["kernels"]
    assert [(k["name"], k["source"]) for k in kernels] == [
        ("Conv1", "t.csv:2"), ("block/DP", "t.csv:3"), ("Conv1#2", "t.csv:4"),
    ]  # fmt: skip
    assert kernels[0]["mxu"]["useful_macs"] == 7 * 8 * 7 * 3 * 3 * 8
    for i, (stride, groups) in enumerate([(2, 1), (1, 4), (1, 1)]):
        x, w = (torch.from_numpy(a.astype(np.float32)) for a in inputs[2 * i : 2 * i + 2])
        y = torch.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), None, stride, 0, 1, groups)
        assert_close([result.outputs[i].astype(np.float32)], [y.permute(0, 2, 3, 1)], 0)


@pytest.mark.parametrize("header", ["Layer,M,N,K,\r\n", "name, rows, columns, depth\n", ""])
def test_a_gemm_row_is_m_n_k(workspace, header):
    program = compiled(workspace, f"{header}1,5,6,7,1:1,\r\n")
    x, w = small_integers(program)
    assert (x.shape, w.shape) == ((5, 7), (7, 6))
    assert_close(program.run(x, w).outputs, [(x @ w).astype(x.dtype)], 0)
    assert work_of(program)[0][0] == "1"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace(", ", "\t"),
        CLEAN.replace(", ", ";").replace("\n", "\r"),
        "My net, 2024\n\n" + CLEAN.replace("\n", "\n,,,,\nSection,\n# a, note\n"),
        "\n".join([f"{HEADER},,,Eh", *(f"{row},,,110,#dw: note" for row in ROWS)]),
        "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]).replace(" 20,", ' "20.0" ,'),
        "\n".join(ROWS),
    ],
)
def test_untidy_tables_give_the_result_of_a_clean_one(workspace, text):
    assert work_of(compiled(workspace, text)) == work_of(compiled(workspace, CLEAN))


def test_copies_count_for_their_row(workspace):
    program = compiled(
        workspace, f"{HEADER}\nstem, 224, 224, 7, 7, 3, 64, 2\nnext, 56, 56, 3, 3, 64, 64, 1"
    )
    assert [name for name, _, _ in work_of(program)] == ["stem", "next"]


def test_a_batch_column_counts(workspace):
    program = compiled(workspace, f"{HEADER}, Batch Size\n{ROWS[0]}, 5")
    assert program.outputs[0].shape == (5, 7, 8, 8)


def test_names_stay_text(workspace):
    name = 'a"), {x} \\00 é'
    table = f'{HEADER}\n"{name.replace(chr(34), chr(34) * 2)}", 4, 4, 1, 1, 8, 8, 1'
    assert work_of(compiled(workspace, table))[0][0] == name


def test_layers_need_not_fit_into_hbm_together(workspace):
    (workspace / "t.csv").write_text("Layer,M,N,K\n" + "big,256,256,256\n" * 4)
    assert "not all at once" in tool("tpuc", "t.csv", "--set=hbm.gib=0.001").stderr
    assert len(work_of(tpusim.load("t.tpux"))) == 4


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            "gate, 1, B, 1, 1, H, H, 1,",
            "t.csv:2: column 3 (input width) of 'gate' is 'B', but must be",
        ),
        ("a, 8, 8, 3, 3, 4, 4", "column 8 (stride) of 'a' is empty"),
        ("a, 8, 8, 3, 3, 4, 0, 1", "column 7 (filters) of 'a' is '0'"),
        ("a, 8, 8.5, 3, 3, 4, 4, 1", "column 3 (input width) of 'a' is '8.5'"),
        ("a, 8, 2, 3, 3, 4, 4, 1", "column 5 (filter width) of 'a' is 3, more than the input's 2"),
        ("a, 8, 8, 3, 3, 4, 4, 1, 2:4,", "column 9 (sparsity) of 'a' asks for 2:4 sparsity"),
        ('"a, 8', "t.csv:2: a quote is never closed"),
        ("", "there is no layer"),
    ],
)
def test_a_bad_cell_is_named(workspace, row, message):
    (workspace / "t.csv").write_text(f"{HEADER}\n{row}")
    assert message in fail(2, "tpuc", "t.csv")
