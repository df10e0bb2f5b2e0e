"""A quick selection of what `./dev coverage` runs."""

import random

import pytest
import torch
from support import seeds
from test_models import download

from torch_coverage import models, routes, suites
from torch_coverage.cases import Case, Verdict
from tpusim._device.operators import IMPLEMENTATIONS
from tpusim._torch.decompositions import decompositions
from tpusim._torch.lowering import LOWERINGS

# These have lowerings or rewrites of our own that few models reach, or were once wrong.
ENTRIES = """
    addbmm angle as_strided as_strided_scatter bucketize cdist cholesky_solve conj copysign cummax
    diagonal_scatter diff fmax grid_sampler_2d hypot index_add index_fill index_reduce.amin kthvalue
    lerp linspace linalg.cholesky linalg.cholesky_ex linalg.solve_triangular log2 logcumsumexp
    masked_scatter nanmedian max_pool2d_with_indices_backward nn.functional.adaptive_max_pool2d
    nn.functional.max_pool3d nn.functional.binary_cross_entropy nn.functional.local_response_norm
    nn.functional.max_unpool2d nn.functional.pdist polygamma.polygamma_n_1 put scatter_reduce.mean
    searchsorted sort special.zeta topk triangular_solve unfold
    """.split()  # noqa: SIM905
# How many entries of each suite are drawn, and how many cases of each entry.
SELECTION = {
    "forward": (30, 8), "writing": (30, 6), "errors": (80, 10), "gradients": (30, 4),
    "layers": (30, 2), "optimizers": (14, 1), "corners": (10, 80), "export-forward": (8, 4),
    "export-writing": (10, 2), "export-corners": (5, 15), "compile-forward": (6, 2),
    "compile-layers": (6, 1),
}  # fmt: skip


@pytest.mark.parametrize("suite", ["forward", "export-forward"])
@pytest.mark.parametrize("name", ENTRIES)
def test_operator(name, suite):
    counts, failures = suites.run(suite, name, 5)
    assert failures == []
    assert counts[Verdict.RIGHT] + counts[Verdict.UNCHECKED] > counts.total() / 2


@pytest.mark.parametrize("suite", suites.SUITES)
def test_a_seeded_selection(suite):
    names, (entries, cases) = list(suites.SUITES[suite].names()), SELECTION[suite]
    chosen = random.Random(seeds(1).start).sample(names, min(entries, len(names)))
    tallies = [suites.run(suite, name, cases) for name in chosen]
    assert [failure for tally in tallies for failure in tally.failures] == []
    assert sum(tally.counts[Verdict.RIGHT] for tally in tallies) > 0


@pytest.mark.parametrize(
    ("function", "verdict"),
    [
        (lambda x: x + 1, Verdict.RIGHT),
        (lambda x: x + 1e-3 * x.is_cpu, Verdict.WRONG),
        (lambda x: x * 1e-9 * (1 + x.is_cpu), Verdict.WRONG),
        (lambda x: x * 1e-9 * (not x.is_cpu), Verdict.WRONG),
        (lambda x: x.long() + x.is_cpu, Verdict.WRONG),
        (lambda x: x if x.is_cpu else x.bfloat16(), Verdict.WRONG),
        (lambda x: x[9 * x.is_cpu], Verdict.WRONG),
        (lambda x: x[9 * (not x.is_cpu)], Verdict.CRASHED),
        (lambda x: x.nonzero(), Verdict.FELL_BACK),
        (torch.rand_like, Verdict.UNCHECKED),
    ],
)
def test_the_judge_sees_each_kind_of_difference(function, verdict):
    (outcome,) = routes.check([Case("", function, (torch.ones(3),))], "device")
    assert outcome.verdict == verdict


@pytest.mark.parametrize("route", models.ROUTES)
@pytest.mark.parametrize("name", ["mixture of experts", "LSTM", "diffusion U-Net"])
def test_model(name, route):
    assert models.error_of(models.load(name), route) < models.TOLERANCE


@pytest.mark.pretrained
def test_t5_on_the_device():
    assert models.error_of(download(models.load, "T5"), "device") < models.TOLERANCE


def test_all_of_core_aten_is_known():
    names = (
        n[6:].partition(".") for n in torch._C._dispatch_get_all_op_names() if n[:6] == "aten::"
    )
    every = [
        getattr(getattr(torch.ops.aten, name), overload or "default") for name, _, overload in names
    ]
    known = LOWERINGS | decompositions() | IMPLEMENTATIONS
    missing = {op._opname for op in every if torch.Tag.core in op.tags and op not in known}
    needs_complex, depends_on_data = {"_fft_c2r", "_fft_r2c"}, {"nonzero"}
    # The first is `atan2.out`, which export rewrites; static shapes answer the rest.
    rewritten = {"atan2", *(name for name in missing if name.startswith("sym_"))}
    assert missing - rewritten == needs_complex | depends_on_data
