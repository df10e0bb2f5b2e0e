"""The importer from PyTorch's exported FX graphs to StableHLO."""
