"""`torch.autocast("tpu")`, by the policy that PyTorch documents for CUDA."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

# The lists are those of ATen/autocast_mode.h, and two losses that CUDA refuses or takes apart.
_NARROW = """_convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d
    conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution einsum gru_cell
    linalg_multi_dot linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell
    scaled_dot_product_attention _thnn_fused_gru_cell _thnn_fused_lstm_cell"""
_F32 = """acos asin binary_cross_entropy binary_cross_entropy_with_logits cdist cosh
    cosine_embedding_loss cosine_similarity cross_entropy_loss cumprod cumsum dist erfinv exp expm1
    frobenius_norm group_norm hinge_embedding_loss huber_loss kl_div l1_loss layer_norm
    linalg_matrix_norm linalg_vector_norm log log10 log1p log2 log_softmax logsumexp
    margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss native_layer_norm nll_loss
    nll_loss2d norm nuclear_norm pdist poisson_nll_loss pow prod reciprocal renorm rms_norm rsqrt
    sinh smooth_l1_loss soft_margin_loss softmax softplus sum tan triplet_margin_loss
    upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d
    upsample_nearest3d upsample_trilinear3d _upsample_bicubic2d_aa _upsample_bilinear2d_aa
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d"""
_WIDEST = """addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot
    vdot"""

_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)


def _is_eligible(value: Any) -> bool:
    is_ours = isinstance(value, torch.Tensor) and value.device.type == "tpu"
    return is_ours and value.is_floating_point() and value.dtype != torch.float64


def _call(op: Any, policy: str, *args: Any, **kwargs: Any) -> Any:
    dtype = torch.get_autocast_dtype("tpu")
    given = [leaf.dtype for leaf in tree_leaves((args, kwargs)) if _is_eligible(leaf)]
    if policy is _F32 or (policy is _WIDEST and torch.float32 in given):
        dtype = torch.float32
    with torch._C._ExcludeDispatchKeyGuard(_KEY):
        args, kwargs = tree_map_only(_is_eligible, lambda x: x.to(dtype), (args, kwargs))
        return op(*args, **kwargs)


def autocast_wrappers() -> Iterator[tuple[Any, Any]]:
    for policy in (_NARROW, _F32, _WIDEST):
        for packet in (getattr(torch.ops.aten, name) for name in policy.split()):
            for op in (getattr(packet, overload) for overload in packet.overloads()):
                if torch._C._dispatch_has_kernel(op.name()) and not op._schema.is_mutable:
                    yield op, functools.partial(_call, op, policy)
