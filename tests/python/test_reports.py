"""The summary, the trace, the waveform and the page, each against the counters of its run."""

import itertools
import json
import os
import pty
import re
import subprocess
from collections import Counter, defaultdict

import numpy as np
import pytest
from report_support import in_browser
from support import BIN, ROOT, check_counters, fail, succeed
from vcd.reader import TokenKind, tokenize

MODELS = ROOT / "tests/regression/models"
HOSTILE = '</script><img src=x onerror="document.title=1">&lt; \'$&\\ \u00e9 \x1b[31m RUN_DATA'


def run(model, *flags):
    succeed("tpuc", model, "-o", "program.tpux")
    return json.loads(succeed("tpusim", "run", "program.tpux", "--json", "-", *flags))


def hostile_program(folder):
    name = '"' + "".join(f"\\x{byte:02x}" for byte in HOSTILE.encode()) + '"'
    (folder / "hostile.s").write_text(f"""
        .kernel {name}, source={name}, module={name}, blocks={name}, reason={name}
        kernel {name}
        s.div r0, 1, 1
        kernel zebra
        halt""")
    return "hostile.s"


@pytest.mark.parametrize(
    "example", [*ROOT.glob("examples/*.s"), *ROOT.glob("examples/*.mlir"), *MODELS.iterdir()],
    ids=lambda path: path.stem,
)  # fmt: skip
def test_the_sums_hold(workspace, example):
    check_counters(run(example))


@pytest.mark.parametrize(
    ("model", "bound"),
    [("conv-3x3", "mxu"), ("add", "hbm"), ("top-k", "vector"), ("gemm-small", "latency")],
)
def test_the_bound(workspace, model, bound):
    assert run(MODELS / f"{model}.mlir")["roofline"]["bound"] == bound


def test_the_summary_fits_a_screen_and_keeps_names_text(workspace):
    run(MODELS / "transformer-layer.mlir")
    lines = succeed("tpusim", "run", "program.tpux").splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    run(hostile_program(workspace))
    assert "\x1b" not in succeed("tpusim", "run", "program.tpux")


def test_a_long_run_shows_progress_on_a_terminal(workspace):
    (workspace / "spin.s").write_text("kernel spin\ntop: jump top")
    succeed("tpuc", "spin.s")
    screen, terminal = pty.openpty()
    with subprocess.Popen([BIN / "tpusim", "run", "spin.tpux"], stderr=terminal) as process:
        shown = os.read(screen, 200).decode()
        process.kill()
    assert re.match(r"\rcycle [\d,]+, kernel 1 of 1: spin", shown)


def read_trace(path):
    """Slices by track name, checked against the Trace Event Format: a track's may only nest."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in (event for event in events if event["ph"] != "M"):
        assert event.keys() >= {"pid", "tid", "ts", "dur", "name"}
        assert event["ph"] == "X"
        tracks[names[event["tid"]]].append(event)
    for slices in tracks.values():
        for first, second in itertools.pairwise(slices):
            assert round(1e3 * (first["ts"] + first["dur"])) <= round(1e3 * second["ts"])
    return tracks


def test_the_trace_shows_what_the_counters_count(workspace):
    model = MODELS / "transformer-layer.mlir"
    plain = run(model, "--set", "clock_mhz=1000")
    counters = run(model, "--set", "clock_mhz=1000", "--trace", "t.json")
    assert counters == plain
    tracks = read_trace(workspace / "t.json")
    assert [(s["name"], round(1e3 * s["dur"])) for s in tracks.pop("kernels")] == [
        (kernel["name"], kernel["cycles"]) for kernel in counters["kernels"]
    ]
    assert tracks.keys() == counters["units"].keys()
    for name, slices in tracks.items():
        busy = sum(round(1e3 * s["dur"]) for s in slices if s["name"] == "busy")
        assert busy == counters["units"][name]["busy"]


def test_the_traces_detail_can_be_chosen(workspace):
    def slices(*flags):
        run(MODELS / "attention.mlir", "--trace", "t.json", *flags)
        return Counter(s["name"] for t in read_trace(workspace / "t.json").values() for s in t)

    assert list(slices("--trace-detail", "kernels")) == ["dot_general"]
    assert slices("--trace-resolution", "20000").total() < slices().total() / 5
    assert slices("--trace-detail", "instructions").keys() >= {"mxu.load", "v.loop", "dma.copy"}
    run(hostile_program(workspace), "--trace", "t.json")
    assert read_trace(workspace / "t.json")["kernels"][0]["name"] == HOSTILE


def test_a_failed_run_keeps_the_old_files(workspace):
    reports = ["--trace", "t.json", "--vcd", "w.vcd", "--html", "p.html"]
    run(ROOT / "examples/matmul.s", *reports)
    before = {path: path.read_bytes() for path in workspace.iterdir()}
    fail(3, "tpusim", "run", "program.tpux", "--max-cycles", 2000, *reports)
    assert {path: path.read_bytes() for path in workspace.iterdir()} == before
    assert "No space left" in fail(2, "tpusim", "run", "program.tpux", "--trace", "/dev/full")


def read_waveform(path):
    """The cycles for which each bit is set, and the last cycle, at a clock of 1 GHz."""
    names, since, busy, now = {}, {}, Counter(), 0
    with path.open("rb") as file:
        for token in tokenize(file):
            if token.kind == TokenKind.SCOPE:
                scope = token.scope.ident
            elif token.kind == TokenKind.VAR:
                names[token.var.id_code] = f"{scope}.{token.var.reference}"
            elif token.kind == TokenKind.CHANGE_TIME:
                now = token.time_change // 1000
            elif token.kind == TokenKind.CHANGE_SCALAR:
                name = names[token.scalar_change.id_code]
                busy[name] += now - since.pop(name, now)
                if token.scalar_change.value == "1":
                    since[name] = now
    busy.update({name: now - start for name, start in since.items()})
    return busy, now


def test_the_waveform_shows_what_the_counters_count(workspace):
    counters = run(MODELS / "attention.mlir", "--set", "clock_mhz=1000", "--vcd", "w.vcd")
    busy, now = read_waveform(workspace / "w.vcd")
    assert now == counters["cycles"]
    assert busy == {f"core.{name}_busy": unit["busy"] for name, unit in counters["units"].items()}


def test_every_report_shows_both_cores(workspace):
    succeed("tpuc", MODELS / "gemm-batched.mlir", "--target", "tpu-v4", "-o", "program.tpux")
    reports = ["--trace", "t.json", "--vcd", "w.vcd", "--html", "p.html"]
    command = ["tpusim", "run", "program.tpux", "--set", "clock_mhz=1000", "--json", "-"]
    cores = json.loads(succeed(*command, *reports))["cores"]
    expected = [core["units"]["mxu0"]["busy"] for core in cores]
    assert len(expected) == 2
    assert min(expected) > 0

    events = json.loads((workspace / "t.json").read_text())["traceEvents"]
    processes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    assert list(processes.values()) == ["tpu-v4 core 0", "tpu-v4 core 1"]
    tracks = [(e["pid"], e["tid"]) for e in events if e.get("args") == {"name": "mxu0"}]
    slices = [e for e in events if e["name"] == "busy"]
    assert expected == [
        sum(round(1e3 * e["dur"]) for e in slices if (e["pid"], e["tid"]) == track)
        for track in tracks
    ]

    busy, _ = read_waveform(workspace / "w.vcd")
    assert [busy[f"core{core}.mxu0_busy"] for core in (0, 1)] == expected

    data = re.search(r'id="data">(.*?)</script>', (workspace / "p.html").read_text())[1]
    lanes = {lane["name"]: sum(lane["busy"]) for lane in json.loads(data)["lanes"]}
    assert [lanes[f"mxu0 of core {core}"] for core in (0, 1)] == expected


NAMES = "[...document.querySelectorAll('#kernels tbody tr')].map(r => r.cells[0].textContent)"


def test_the_page_draws_sorts_and_shows_a_kernel(workspace):
    kernels = run(MODELS / "transformer-layer.mlir", "--html", "p.html")["kernels"]
    assert not re.search(r"https?:|\b(src|href)=", (workspace / "p.html").read_text())
    seen = in_browser(workspace / "p.html", f"""
        const byCycles = {NAMES};
        document.querySelectorAll("#kernels th button")[3].click();
        document.querySelector("#kernels tbody tr").click();
        const count = selector => document.querySelectorAll(selector).length;
        return {{byCycles, reversed: {NAMES}, detail: document.getElementById("detail").textContent,
                 spans: count("#timeline rect"), points: count("#roofline circle"),
                 areas: count("#memory path"), nan: [...document.querySelectorAll("svg")]
                     .some(plot => plot.innerHTML.includes("NaN"))}};""")  # fmt: skip
    cycles = {kernel["name"]: kernel["cycles"] for kernel in kernels}
    assert [cycles[name] for name in seen["byCycles"]] == sorted(cycles.values(), reverse=True)
    assert [cycles[name] for name in seen["reversed"]] == sorted(cycles.values())
    assert seen["spans"] == len(kernels)
    assert seen["points"] == sum(kernel["roofline"]["intensity"] > 0 for kernel in kernels)
    assert (seen["areas"], seen["nan"]) == (2, False)
    assert min(kernels, key=lambda kernel: kernel["cycles"])["blocks"] in seen["detail"]
    assert "dma.copy" in seen["detail"]


def test_names_stay_text_in_the_page(workspace):
    run(hostile_program(workspace), "--html", "p.html")
    seen = in_browser(workspace / "p.html", f"return [{NAMES}, document.images.length];")
    assert seen == [[HOSTILE, "zebra"], 0]


def test_the_first_kernel_that_makes_a_nan_is_named(workspace):
    (workspace / "m.mlir").write_text("""!t = tensor<4xf32>
        func.func @main(%x: !t) -> !t {
          %0 = math.tanh %x : !t
          %1 = math.log %0 : !t
          %2 = math.exp %1 : !t
          return %2 : !t
        }""")
    succeed("tpuc", "m.mlir", "--no-fusion")
    command = ["tpusim", "run", "m.tpux", "--check-nan", "--input", "arg0=x.npy"]
    np.save("x.npy", np.float32([1, 2, 3, 0]))
    succeed(*command)
    np.save("x.npy", np.float32([1, 2, -3, 4]))
    assert "kernel 'log' (m.mlir:4)" in fail(1, *command)
    np.save("x.npy", np.float32([1, 2, np.nan, 4]))
    assert "'arg0' holds a NaN before the run" in fail(1, *command)
    assert "needs inputs" in fail(2, *command[:4])


def test_a_kernel_may_have_the_name_of_unlabelled_code(workspace):
    (workspace / "m.s").write_text(
        ".cores 2\n.kernel main\ns.id r0, core\nbeq r0, 1, done\nkernel main\ndone: halt"
    )
    succeed("tpuc", "m.s", "--target", "tpu-v4")
    summary = succeed("tpusim", "run", "m.tpux", "--html", "p.html", "--xprof", "logs")
    assert "this program does not describe its tensors" in summary


@pytest.mark.parametrize(
    ("line", "cause"),
    [(".kernel k, unfused=nonsense", "unknown obstacle to fusion, 'nonsense'"),
     (".temporary %0 f32[8] at_peak 32", "cannot take 32 bytes of the scratch buffers"),
     (".kernel k, product=[1, 2]", "must have four sizes"),
     (".kernel k, reads=%3[8]", "does not exist")],
)  # fmt: skip
def test_labels_that_cannot_be_true_are_refused(workspace, line, cause):
    (workspace / "m.s").write_text(f"{line}\nhalt")
    assert cause in fail(2, "tpuc", "m.s")
