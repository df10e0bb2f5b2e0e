"""A transfer in the background gives way to others, and takes no bandwidth for free."""

from pathlib import Path

import pytest

import tpusim

LARGE = 8 << 20


def time_us(background, size, *, waits_for_both):
    """The time until a transfer of `size` bytes is done, which starts during a large one."""
    first_wait = "sem.wait 0, 1" if waits_for_both else ""
    text = f""".format 1
.input x u8[{2 * LARGE}]
.kernel start
.kernel measured
.kernel rest
  kernel start
  s.buffer r0, x
  dma.copy.u8 vmem[0], hbm[r0], shape=[{LARGE}], sem=0, background={background}
  dma.copy.u8 vmem[{LARGE}], hbm[r0], shape=[64], sem=1
  sem.wait 1, 1
  kernel measured
  dma.copy.u8 vmem[{LARGE}], hbm[r0+{LARGE}], shape=[{size}], sem=1
  sem.wait 1, 1
  {first_wait}
  kernel rest
  {"" if waits_for_both else "sem.wait 0, 1"}
  halt
"""
    Path("two.s").write_text(text)
    counters = tpusim.compile("two.s", target="tpu-v5e").time()
    (measured,) = (kernel for kernel in counters["kernels"] if kernel["name"] == "measured")
    return measured["cycles"] / counters["settings"]["clock_mhz"]


def test_a_small_transfer_overtakes(workspace):
    """Otherwise it waits for the 32 requests of 64 KiB that the large one has in flight."""
    assert time_us(1, 4096, waits_for_both=False) < 0.4
    assert time_us(0, 4096, waits_for_both=False) > 2


def test_two_large_transfers_take_as_long_either_way(workspace):
    together = time_us(1, LARGE, waits_for_both=True)
    assert together == pytest.approx(time_us(0, LARGE, waits_for_both=True), rel=0.02)
    assert together > 2 * LARGE / 819e3
