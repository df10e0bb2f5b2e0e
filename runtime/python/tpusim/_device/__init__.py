"""The PyTorch device. `torch_tpu` holds its public names."""
