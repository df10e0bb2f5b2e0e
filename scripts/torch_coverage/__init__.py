"""Measures which operators and models of PyTorch run, by export and on the device."""
