"""`tpusim sweep`, and the estimates of energy and area."""

import csv
import json
import os
import signal
import subprocess
import sys
import tomllib
from html.parser import HTMLParser

import pytest
import torch
from support import BIN, fail, succeed, tool

import tpusim
from bench.workloads import gemm

NAME = '=cmd|"<script>", 1'
SWEEP = f"""target = "tpu-v5e"
set = {{ clock_mhz = 1000.0 }}

[grid]
mxu.size = [32, 128]
"hbm.gb_per_s" = [100, 819]

[[model]]
name = '{NAME}'
path = "gemm.mlir"
"""


@pytest.fixture
def sweep(workspace):
    (workspace / "gemm.mlir").write_text(gemm(512, 512, 512))
    (workspace / "s.toml").write_text(SWEEP)
    return workspace / "s.toml"


def run(*arguments):
    done = tool("tpusim", "sweep", "s.toml", *arguments)
    assert done.returncode == 0, done.stderr
    with open("s.results.csv", newline="", encoding="utf-8") as table:  # noqa: PTH123
        return list(csv.DictReader(table)), done.stderr


def test_each_point_is_compiled_for_itself(sweep):
    sweep.write_bytes(b"\xef\xbb\xbf" + SWEEP.replace("\n", "\r\n").encode())
    rows, progress = run()
    assert "[4/4]" in progress
    assert [(row["mxu.size"], row["hbm.gb_per_s"]) for row in rows] == [
        ("32", "100"), ("32", "819"), ("128", "100"), ("128", "819"),
    ]  # fmt: skip
    for row in rows:
        settings = {"clock_mhz": 1000} | {key: row[key] for key in ("mxu.size", "hbm.gb_per_s")}
        counters = tpusim.compile("gemm.mlir", target="tpu-v5e", set=settings).time()
        assert int(row["cycles"]) == counters["cycles"]
        assert float(row["estimated_energy_uj"]) == counters["estimates"]["energy_uj"]
        assert row["model"] == "'" + NAME

    for cost, mark in [
        ("estimated_energy_uj", "pareto_energy"),
        ("estimated_area_mm2", "pareto_area"),
    ]:
        points = [(float(row["time_us"]), float(row[cost])) for row in rows]
        beaten = [any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points) for p in points]
        assert [row[mark] == "0" for row in rows] == beaten
    assert [row["pareto_area"] for row in rows] == ["0", "1", "0", "1"]


def test_the_page_has_plots_and_keeps_names_text(sweep):
    run()
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(sweep.with_suffix(".results.html").read_text())
    assert (tags.count("svg"), tags.count("script")) == (4, 0)
    assert {NAME, "estimated energy, uJ"} <= set(texts)


def test_failed_points_are_recorded(sweep, workspace):
    (workspace / "junk.pt2").write_text("junk")
    torch.export.save(torch.export.export(torch.nn.Linear(8, 8), (torch.ones(2, 8),)), "linear.pt2")
    sweep.write_text(
        "grid.hbm.gib = [0.001, 1]\n"
        + "".join(
            f"[[model]]\npath = '{path}'\n" for path in ("gemm.mlir", "junk.pt2", "linear.pt2")
        )
    )
    rows, _ = run()
    assert [row["status"] for row in rows] == ["failed", "ok", "failed", "failed", "ok", "ok"]
    assert "GiB of HBM" in rows[0]["error"]
    assert "cannot load it" in rows[2]["error"]


def test_a_killed_sweep_goes_on_and_a_changed_model_runs_again(sweep, workspace):
    sweep.write_text(SWEEP.replace("[100, 819]", str(list(range(100, 900, 50)))))
    command = [BIN / "tpusim", "sweep", sweep, "--jobs=1"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as first:
        assert any(line.startswith("[3/32]") for line in first.stderr)
        os.killpg(first.pid, signal.SIGKILL)
    with sweep.with_suffix(".results.journal").open("a") as journal:
        journal.write('\n["cut sh')
    rows, progress = run()
    assert 0 < int(progress.split()[2]) <= 29
    assert run() == (rows, "32 points, 0 to run\n")
    (workspace / "gemm.mlir").write_text(gemm(8, 8, 8))
    assert run()[1].startswith("32 points, 32 to run")


def test_a_cluster_gives_the_same_without_a_shared_disk(sweep, workspace):
    """The workers start only once the model's file is gone."""
    expected, _ = run()
    sweep.with_suffix(".results.journal").unlink()
    elsewhere, processes = workspace / "elsewhere", []
    elsewhere.mkdir()

    def start(*command, **options):
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options))
        return processes[-1]

    dask = [sys.executable, "-m", "dask"]
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    try:
        scheduler = start(*dask, "scheduler", *local, "--port=0", cwd=elsewhere)
        address = next(line for line in scheduler.stderr if "Scheduler at:" in line).split()[-1]
        driver = start(BIN / "tpusim", "sweep", sweep, "--cluster", address)
        assert driver.stderr.readline() == "4 points, 4 to run\n"
        (workspace / "gemm.mlir").unlink()
        sweep.with_suffix(".results.csv").unlink()
        for _ in range(2):
            start(*dask, "worker", address, *local, "--nthreads=1", "--no-nanny", cwd=elsewhere)
        assert driver.wait(120) == 0
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    with sweep.with_suffix(".results.csv").open(newline="") as table:
        assert list(csv.DictReader(table)) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[grid]", "[grids]", "s.toml:4: unknown key 'grids'; did you mean 'grid'?"),
        ("mxu.size", "mxu.sise", "s.toml:5: unknown setting 'mxu.sise'; did you mean 'mxu.size'?"),
        ("[32, 128]", "[32, 0]", "s.toml:5: mxu.size is 0, but must be from 2"),
        ("[32, 128]", "['big']", "s.toml:5: mxu.size must be a number"),
        (
            "[32, 128]",
            f"{[*range(2, 900)]}\nmxu.count = {[*range(1, 65)]}",
            "114944 points are more",
        ),
        ("tpu-v5e", "tpu-5e", "s.toml:1: unknown target 'tpu-5e'"),
        ("gemm.mlir", "gem.mlir", "s.toml:10: there is no file gem.mlir"),
        ("path", "pth", "did you mean 'path'?"),
        ("[grid]", "[grid", "(at line 4, column 6)"),
        ("target", "format = 2\ntarget", "needs a newer tpusim"),
    ],
)
def test_a_bad_sweep_is_explained(sweep, old, new, message):
    sweep.write_text(SWEEP.replace(old, new))
    assert message in fail(2, "tpusim", "sweep", "s.toml")


def test_estimates_follow_from_the_counters_and_the_target(sweep):
    succeed("tpuc", "gemm.mlir", "--target=tpu-v5e")
    assert "a first-order estimate" in succeed("tpusim", "run", "gemm.tpux", "--json=c.json")
    counters = json.loads(sweep.with_name("c.json").read_text())
    costs = tomllib.loads(succeed("tpusim", "targets", "tpu-v5e"))["energy"]
    moved = {
        name: counters[name]["read_bytes"] + counters[name]["write_bytes"]
        for name in ("hbm", "vmem")
    }
    parts = {
        "idle": costs["idle_w"] * counters["time_us"],
        "mxu": 512**3 * costs["mac_pj"] / 1e6,
        "vector": counters["units"]["vector"]["busy"] * 1024 * costs["lane_pj"] / 1e6,
        "ici": 0,
    } | {name: count * costs[f"{name}_pj_per_byte"] / 1e6 for name, count in moved.items()}
    assert counters["estimates"]["energy_uj_by_part"] == pytest.approx(parts)
    assert counters["estimates"]["energy_uj"] == pytest.approx(sum(parts.values()))
    assert counters["estimates"]["area_mm2"] == pytest.approx(65536 * 670e-6 + 129 * 0.875 + 230)


def test_a_v4_draws_what_was_measured_unless_its_mxus_are_at_their_peak():
    """A real one drew 90 W when idle, and at most 192 W."""
    idle, memory, matrix = (
        tpusim.compile(gemm(*sizes), target="tpu-v4").time()["estimates"]["power_w"]
        for sizes in [(1, 1, 1), (1, 8192, 8192), (4096, 4096, 4096)]
    )
    assert 90 <= idle < 92 < memory < min(matrix, 192)
