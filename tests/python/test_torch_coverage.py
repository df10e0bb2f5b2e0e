"""A quick selection of what `./dev coverage` runs."""

import pytest
import torch
from test_models import download

from torch_coverage import models, operators
from tpusim._device.kernels import KERNELS
from tpusim._torch.decompositions import decompositions
from tpusim._torch.lowering import LOWERINGS

ENTRIES = """
    addbmm as_strided as_strided_scatter bucketize cdist cholesky_solve conj copysign cummax
    diagonal_scatter diff fmax grid_sampler_2d hypot index_reduce.amin kthvalue lerp linspace
    linalg.cholesky_ex linalg.solve_triangular logcumsumexp masked_scatter nanmedian resize_
    max_pool2d_with_indices_backward nn.functional.adaptive_max_pool2d nn.functional.max_pool3d
    nn.functional.binary_cross_entropy nn.functional.local_response_norm nn.functional.pdist
    polygamma.polygamma_n_1 put scatter_reduce.mean searchsorted sort topk triangular_solve unfold
    """.split()  # noqa: SIM905


@pytest.mark.parametrize("route", operators.ROUTES)
@pytest.mark.parametrize("name", ENTRIES)
def test_operator(name, route):
    assert operators.check(name, route) == ("right", "")


@pytest.mark.parametrize("route", operators.ROUTES)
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
    known = LOWERINGS | decompositions() | KERNELS
    missing = {op._opname for op in every if torch.Tag.core in op.tags and op not in known}
    needs_complex, depends_on_data = {"_fft_c2r", "_fft_r2c"}, {"nonzero"}
    # The first is `atan2.out`, which export rewrites; static shapes answer the rest.
    rewritten = {"atan2", *(name for name in missing if name.startswith("sym_"))}
    assert missing - rewritten == needs_complex | depends_on_data
