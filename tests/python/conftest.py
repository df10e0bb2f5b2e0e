import gc
import os
import sys

import pytest

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_ENABLE_X64", "1")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "8")
pytest.register_assert_rewrite("support")


def pytest_collection_finish():
    """Spares each garbage collection a search of the imported libraries, which takes a second."""
    gc.collect()
    gc.freeze()


def pytest_sessionfinish():
    """Libraries report a leak at exit if their objects cannot be collected."""
    gc.unfreeze()


@pytest.fixture(autouse=True)
def seeded():
    """A test draws the same tensors in every run, whichever tests ran before it."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty folder that is the current one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def device():
    """The PyTorch device at its highest precision, without fallbacks, and with fresh metrics."""
    import torch

    import torch_tpu

    gc.collect()
    torch.manual_seed(0)
    with torch_tpu.configure(matmul_precision="highest", strict=True):
        torch_tpu.sync()
        torch_tpu.clear_metrics()
        yield "tpu"
