"""Each named op of linalg, against mlir-runner."""

import re

import pytest
from linalg_support import check
from support import ROOT, scalar_share, tensor_type

SIZES = {"n": 2, "c": 3, "f": 5, "g": 2, "m": 2}
TAPS = {"d": 2, "h": 3, "w": 2}

# The input's, filter's and result's dimensions, where the op's name does not spell them.
WINDOWED = {
    "conv_1d": "w w w", "conv_2d": "hw hw hw", "conv_3d": "dhw dhw dhw",
    **dict.fromkeys([
        "conv_1d_ncw_fcw", "conv_1d_nwc_wcf", "conv_2d_nchw_fchw", "conv_2d_nchw_fchw_q",
        "conv_2d_ngchw_fgchw", "conv_2d_ngchw_gfchw", "conv_2d_ngchw_gfchw_q", "conv_2d_nhwc_fhwc",
        "conv_2d_nhwc_fhwc_q", "conv_2d_nhwc_hwcf", "conv_2d_nhwc_hwcf_q", "conv_2d_nhwgc_gfhwc",
        "conv_2d_nhwgc_gfhwc_q", "conv_3d_ncdhw_fcdhw", "conv_3d_ndhwc_dhwcf",
        "conv_3d_ndhwc_dhwcf_q", "depthwise_conv_1d_ncw_cw", "depthwise_conv_1d_nwc_wc",
        "depthwise_conv_1d_nwc_wcm", "depthwise_conv_2d_nchw_chw", "depthwise_conv_2d_nhwc_hwc",
        "depthwise_conv_2d_nhwc_hwc_q", "depthwise_conv_2d_nhwc_hwcm",
        "depthwise_conv_2d_nhwc_hwcm_q", "depthwise_conv_3d_ncdhw_cdhw",
        "depthwise_conv_3d_ndhwc_dhwc", "depthwise_conv_3d_ndhwc_dhwcm", "pooling_nchw_max",
        "pooling_nchw_sum", "pooling_ncw_max", "pooling_ncw_sum", "pooling_ndhwc_max",
        "pooling_ndhwc_min", "pooling_ndhwc_sum", "pooling_nhwc_max", "pooling_nhwc_max_unsigned",
        "pooling_nhwc_min", "pooling_nhwc_min_unsigned", "pooling_nhwc_sum", "pooling_nwc_max",
        "pooling_nwc_max_unsigned", "pooling_nwc_min", "pooling_nwc_min_unsigned",
        "pooling_nwc_sum",
    ]),
}  # fmt: skip


def layouts_of(op):
    source, weights = re.search(r"_(n[a-z]+)(?:_([a-z]+))?", op).groups()
    if op.startswith("pooling"):
        return source, [d for d in source if d in TAPS], source
    return (
        source,
        weights,
        source.replace("c", "f" if "f" in weights else "c") + "m" * ("m" in weights),
    )


def windowed(op):
    source, weights, result = WINDOWED[op].split() if WINDOWED[op] else layouts_of(op)
    rank, step = sum(d in TAPS for d in source), 1 if WINDOWED[op] else 2
    reach = {d: 2 * step + (taps - 1) * step + 1 for d, taps in TAPS.items()}
    narrow, wide = ("i8", "i32") if op.endswith(("_q", "unsigned")) else ("f32", "f32")
    specs = [
        ([(SIZES | reach)[d] for d in source], narrow),
        ([(SIZES | TAPS)[d] for d in weights], narrow),
        *["i32"] * 2 * op.endswith("_q"),
        ([SIZES.get(d, 3) for d in result], wide),
    ]
    steps = f"dense<2> : tensor<{rank}xi64>"
    return "" if WINDOWED[op] else f"{{strides = {steps}, dilations = {steps}}}", specs, ""


def real(*shapes):
    return [(list(shape), "f32") for shape in shapes]


MAPS = ", ".join(f"affine_map<(i, j, k) -> ({indices})>" for indices in ["k, i", "j, k", "i, j"])
INT8 = [([2, 5, 7], "i8"), ([2, 7, 3], "i8"), "i32", "i32", ([2, 5, 3], "i32")]

# What stands before the operands, their types, and what stands after them. A name is a scalar.
CASES = {op: windowed(op) for op in WINDOWED} | {
    **{op: ("", real([5, 7], [5, 7]), "") for op in [
        "abs", "ceil", "copy", "erf", "exp", "floor", "log", "negf", "reciprocal", "round", "rsqrt",
        "sqrt", "square", "tanh",
    ]},
    **{op: ("", real([5, 7], [5, 7], [5, 7]), "") for op in [
        "add", "div", "max", "min", "mul", "powf", "sub",
    ]},
    "div_unsigned": ("", [([4], "i32")] * 3, ""),
    "select": ("", [([9], "i1"), *real([9], [9], [9])], ""),
    "elementwise": ("kind = #linalg.elementwise_kind<sub>", real([9], [9], [9]), ""),
    "fill": ("", ["f32", *real([5, 7])], ""),
    "broadcast": ("", real([5], [2, 5, 3]), "dimensions = [0, 2]"),
    "transpose": ("", real([2, 5, 3], [3, 2, 5]), "permutation = [2, 0, 1]"),
    "map": ("{ arith.subf }", real([9], [9], [9]), "\n"),
    "reduce": ("{ arith.addf }", real([2, 5, 3], [5]), "dimensions = [0, 2]"),
    "dot": ("", real([7], [7], []), ""),
    "matvec": ("", real([5, 7], [7], [5]), ""),
    "vecmat": ("", real([7], [7, 5], [5]), ""),
    "matmul": (f"indexing_maps = [{MAPS}]", real([7, 5], [3, 7], [5, 3]), ""),
    "contract": (f"indexing_maps = [{MAPS}]", real([7, 5], [3, 7], [5, 3]), ""),
    "batch_matvec": ("", real([2, 5, 7], [2, 7], [2, 5]), ""),
    "batch_vecmat": ("", real([2, 7], [2, 7, 5], [2, 5]), ""),
    "batch_matmul": ("", real([2, 5, 7], [2, 7, 3], [2, 5, 3]), ""),
    "batch_reduce_matmul": ("", real([2, 5, 7], [2, 7, 3], [5, 3]), ""),
    "mmt4d": ("", real([2, 3, 4, 5], [6, 3, 7, 5], [2, 6, 4, 7]), ""),
    "batch_mmt4d": ("", real([2, 2, 3, 4, 5], [2, 6, 3, 7, 5], [2, 2, 6, 4, 7]), ""),
    "quantized_batch_matmul": ("", INT8, ""),
    "quantized_matmul": ("", [s if s == "i32" else (s[0][1:], s[1]) for s in INT8], ""),
}  # fmt: skip


@pytest.mark.parametrize("op", CASES)
def test_named_op(op):
    before, operands, after = CASES[op]
    specs = [([], spec) if isinstance(spec, str) else spec for spec in operands]
    lines, names, types = [], [], []
    for i, (operand, spec) in enumerate(zip(operands, specs, strict=True)):
        if operand is not spec:
            lines.append(f"%s{i} = tensor.extract %x{i}[] : {tensor_type(*spec)}")
        names.append(f"%x{i}" if operand is spec else f"%s{i}")
        types.append(tensor_type(*spec) if operand is spec else operand)
    lines.append(
        f"%r0 = linalg.{op} {before} ins({', '.join(names[:-1])} : {', '.join(types[:-1])}) "
        f"outs({names[-1]} : {types[-1]}) {after or '-> ' + types[-1]}"
    )
    assert scalar_share(check("\n".join(lines), specs, specs[-1:])) == 0


def test_fill_rng():
    body = """%low = arith.constant -2.0 : f64
              %high = arith.constant 5.0 : f64
              %seed = arith.constant 7 : i32
              %r0 = linalg.fill_rng_2d ins(%low, %high, %seed : f64, f64, i32)
                  outs(%x0 : tensor<5x7xf32>) -> tensor<5x7xf32>"""
    check(body, real([5, 7]), real([5, 7]))


def test_every_listed_op_has_a_test():
    row = re.search(r"\| linalg \|(.*)", (ROOT / "docs/reference/operations.md").read_text())[1]
    elsewhere = {"generic", "index", "yield", "pack", "unpack", "softmax", "fill_rng_2d"}
    elsewhere |= {f"winograd_{part}_transform" for part in ("filter", "input", "output")}
    assert set(re.findall(r"`(\w+)`", row)) == set(CASES) | elsewhere
