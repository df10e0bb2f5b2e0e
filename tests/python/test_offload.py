"""Tensors that wait in the host's memory, against counts by hand."""

import numpy as np
import pytest
from support import assert_close, check_counters, succeed

import tpusim


def placed(value, memory, kind):
    return (
        f"stablehlo.custom_call @annotate_device_placement({value}) {{mhlo.frontend_attributes = "
        f'{{_xla_buffer_placement = "{memory}"}}}} : ({kind}) -> {kind}'
    )


def round_trip(rows, *, read="%back", memory="pinned_host"):
    """Returns tanh(x) + x."""
    kind = f"tensor<{rows}x1024xf32>"
    return f"""func.func @main(%x: {kind}) -> {kind} {{
      %made = stablehlo.tanh %x : {kind}
      %away = {placed("%made", memory, kind)}
      %back = {placed("%away", "device", kind)}
      %sum = stablehlo.add {read}, %x : {kind}
      return %sum : {kind}
    }}"""


@pytest.mark.parametrize("options", [{}, {"target": "tpu-v4", "schedule": "xla"}, {"topology": 2}])
@pytest.mark.filterwarnings("ignore:.*has no shardings")
def test_values_come_back(options):
    x = np.random.default_rng(0).standard_normal((37, 1024), np.float32)
    program = tpusim.compile(round_trip(37), **options)
    result = program.run(x)
    assert_close(result.outputs, [np.tanh(x) + x])
    check_counters(result.counters)
    assert result.counters["cycles"] == program.time()["cycles"]


def test_assembly_keeps_the_copies(workspace):
    (workspace / "m.mlir").write_text(round_trip(8))
    succeed("tpuc", "m.mlir", "--emit=asm", "-o", "m.s")
    x = np.ones((8, 1024), np.float32)
    assert_close(tpusim.compile("m.s").run(x).outputs, [np.tanh(x) + x])


@pytest.mark.parametrize("gb_per_s", [4, 16])
def test_the_link_sets_the_time(gb_per_s):
    size = 8192 * 1024 * 4
    counters = tpusim.compile(round_trip(8192), set={"host.gb_per_s": gb_per_s}).time()
    assert counters["host"] == {"read_bytes": size, "write_bytes": size, "peak_bytes": size}
    assert counters["time_us"] == pytest.approx(2 * size / gb_per_s / 1e3, rel=0.05)
    assert counters["roofline"]["bound"] == "host"


def test_the_advice_is_to_offload_less():
    before = tpusim.compile(round_trip(8192)).time()
    after = tpusim.compile(round_trip(8192, read="%made", memory="device")).time()
    there, back = before["advice"][:2]
    assert there["kind"] == back["kind"] == "offload"
    promised = there["gain"]["cycles"] + back["gain"]["cycles"]
    assert before["cycles"] - after["cycles"] == pytest.approx(promised, rel=0.1)


def test_the_host_s_memory_has_a_size():
    with pytest.raises(tpusim.Error, match="host"):
        tpusim.compile(round_trip(8192), set={"host.gib": 0.01}).time()


def test_no_kernel_reads_the_host_s_memory():
    with pytest.raises(tpusim.BadInput, match="unsupported placement in 'pinned_host'"):
        tpusim.compile(round_trip(8, read="%away"))
