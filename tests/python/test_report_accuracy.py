"""Every report says which question its time answers, and what error was measured for it."""

import json

import jax.numpy as jnp
import pytest
import torch
from report_support import compiled, in_browser, pallas_matmul, shape
from support import ROOT, succeed

import torch_tpu
import tpusim

RECORDED = json.loads((ROOT / "validation/errors.json").read_text())["work"]


def product(**options):
    return compiled(jnp.dot, shape(1024, 1024), shape(1024, 1024), **options)


def test_the_default_is_the_fastest_code_and_claims_no_error():
    counters = product().time()
    assert (counters["schedule"], counters["accuracy"]["error"]) == ("best", None)
    assert "Schedule best: what tuned code could get" in counters.summary
    assert "No error was measured for this schedule" in counters.summary


def test_the_error_is_that_of_each_kind_of_work_weighted_by_its_time():
    def both(a, b, x):
        return a @ b, x + x * x

    matrix = shape(4096, 4096)
    counters = compiled(both, matrix, matrix, shape(8192, 8192), schedule="xla").time()
    assert counters["work"].keys() == {"dense", "elementwise"}
    expected = sum(
        RECORDED[f"tpu-v6e | {kind}"]["mean"] / 100 * cycles / counters["cycles"]
        for kind, cycles in counters["work"].items()
    )
    assert counters["accuracy"]["error"] == pytest.approx(expected)
    assert f"real tpu-v6e is {expected:.0%} for this mix of kernels" in counters.summary


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"set": {"hbm.gb_per_s": 999}}, "whose hbm.gb_per_s is not the preset's"),
        ({"set": {"vmem.kernel_budget_mib": 1}}, "whose vmem.kernel_budget_mib is not"),
        ({"flags": ["--no-fusion"]}, "with these flags"),
        ({"target": ROOT / "tests/compatibility/format-1/chip.toml"}, "for this target"),
    ],
)
def test_no_error_is_claimed_for_what_was_not_measured(options, cause):
    accuracy = product(schedule="xla", **options).time()["accuracy"]
    assert accuracy["error"] is None
    assert accuracy["statement"].startswith("No error was measured")
    assert cause in accuracy["statement"]


def test_a_setting_that_changes_for_one_run_counts_too():
    assert product(schedule="xla").time(set={"clock_mhz": 900})["accuracy"]["error"] is None


def test_a_custom_kernel_has_the_same_error_under_both_schedules():
    errors = [
        pallas_matmul(512, 512, 512, schedule=schedule).time()["accuracy"]["error"]
        for schedule in ("best", "xla")
    ]
    assert errors == pytest.approx([RECORDED["tpu-v6e | custom kernel"]["mean"] / 100] * 2)


def test_the_schedule_survives_files_and_shows_in_the_page_and_in_a_diff(workspace):
    (workspace / "xla.s").write_text(product(schedule="xla").disassemble())
    succeed("tpuc", "xla.s")
    product().save("best.tpux")
    for name in ("xla", "best"):
        succeed("tpusim", "run", f"{name}.tpux", "--json", f"{name}.json", "--html", f"{name}.html")
    shown = in_browser(workspace / "xla.html", "return byId('trust').textContent")
    assert shown.startswith("Schedule xla: what XLA would get from a real chip. The mean error")
    assert "the schedule changed: best -> xla" in succeed("tpusim", "diff", "best.json", "xla.json")


def test_a_program_that_does_not_know_its_schedule_says_so():
    counters = tpusim.load(ROOT / "tests/compatibility/format-1/layer.tpux").time()
    assert (counters["schedule"], counters["accuracy"]["error"]) == ("unknown", None)


def test_launches_of_both_schedules_claim_no_error():
    device = tpusim.Device()
    for schedule in ("xla", "best"):
        product(schedule=schedule).time(device=device)
    assert (device.counters["schedule"], device.counters["accuracy"]["error"]) == ("mixed", None)


def test_the_pytorch_device_stands_in_for_a_real_chip():
    x = torch.ones(256, 256).to("tpu")
    with torch_tpu.profile() as profile:
        y = x @ x
    assert y.cpu()[0, 0] == 256
    assert profile.counters["schedule"] == "xla"
    assert profile.counters["accuracy"]["error"] > 0


def test_an_unknown_schedule_is_refused():
    with pytest.raises(tpusim.BadInput, match=r"schedule.*fastest"):
        product(schedule="fastest")
