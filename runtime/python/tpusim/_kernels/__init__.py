"""Kernels written in PyTorch. `tpusim.kernels` is the public face."""
