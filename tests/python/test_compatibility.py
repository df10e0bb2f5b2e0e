"""Files of format 1 keep opening. Those in tests/compatibility are never made anew."""

import hashlib
import json
import shutil
import tomllib

import ml_dtypes
import numpy as np
import pytest
from support import ROOT, assert_close, fail, succeed, tool

import tpusim

X = np.arange(32, dtype=np.float32).reshape(4, 8) / 8
WEIGHT = np.arange(48, dtype=np.float32).reshape(8, 6) % 5 - 2

PARTIAL = ROOT / "tests/compatibility/partial-targets"
# What release 1 made of each of the target files there.
COMPLETE = json.loads((PARTIAL / "complete.json").read_text())
# Each setting that is newer than format 1, with the value that it has in files of that format.
ADDED_SETTINGS = {
    "mxu.int4_speedup": 0, "mxu.fp8_speedup": 0, "mxu.cells_per_cycle": 1,
    "vector.trips_per_cycle": 1,
    "vector.shuffle_slots": 0, "vector.loops_in_flight": 1, "cmem.mib": 0, "cmem.gb_per_s": 2000,
    "cmem.latency_ns": 200, "hbm.write_recovery_share": 0, "hbm.tiled": 0, "ici.protocol_share": 0,
    "ici.startup_ns": 0, "ici.combine_bytes_per_cycle": 1_000_000_000,
    "host.gib": 128, "host.gb_per_s": 16, "host.latency_ns": 2000,
}  # fmt: skip


@pytest.fixture
def stored(workspace):
    shutil.copytree(ROOT / "tests/compatibility/format-1", workspace, dirs_exist_ok=True)
    return workspace


def test_the_stored_files_are_as_they_were(stored):
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(stored.iterdir())))
    assert digest.hexdigest()[:16] == "f7598f0c48b75521"


@pytest.mark.parametrize("name", ["layer.tpux", "pod.tpux", "layer.s"])
def test_programs_give_their_values(stored, name):
    program = tpusim.compile(name, target="chip.toml") if name.endswith(".s") else tpusim.load(name)
    assert_close(program.run(x=X).outputs, [np.tanh(X @ (WEIGHT * WEIGHT / 16))])


def test_a_target_file_keeps_every_figure(stored):
    then = tomllib.loads((stored / "chip.toml").read_text())
    now = tomllib.loads(succeed("tpusim", "targets", "chip.toml"))
    for key, value in then.items():
        assert value.items() <= now[key].items() if isinstance(value, dict) else value == now[key]


def settings_of(target):
    """A target file's numbers, under their dotted keys."""
    numbers = {}
    for key, value in target.items():
        if key not in ("format", "name", "provenance"):
            is_table = isinstance(value, dict)
            numbers |= {f"{key}.{k}": v for k, v in value.items()} if is_table else {key: value}
    return numbers


@pytest.mark.parametrize("name", COMPLETE)
def test_a_partial_target_file_means_what_it_did_in_release_1(name):
    now = tomllib.loads(succeed("tpusim", "targets", PARTIAL / name))
    assert settings_of(now) == settings_of(COMPLETE[name]) | ADDED_SETTINGS
    for mark, keys in COMPLETE[name]["provenance"].items():
        assert set(now["provenance"][mark]) - set(ADDED_SETTINGS) == set(keys)


def test_a_program_takes_a_missing_setting_from_the_frozen_defaults(stored):
    """Commenting a key out makes the file look as if it were older than that setting."""
    data = (stored / "layer.tpux").read_bytes()
    assert data.count(b"\nlaunch_cycles = 1245") == 1
    (stored / "older.tpux").write_bytes(data.replace(b"\nlaunch_cycles", b"\n#aunch_cycles"))
    counters = tpusim.load("older.tpux").time()
    then = settings_of(tomllib.loads((stored / "chip.toml").read_text()))
    assert counters["settings"] == then | ADDED_SETTINGS | {"launch_cycles": 1452}
    assert counters["breakdown"]["launch"] == 1452


def test_a_baseline_takes_a_missing_setting_from_the_frozen_defaults(stored):
    """The suite's chip has 32 channels, and format 1's default is 64."""
    baseline = json.loads((stored / "suite.baseline.json").read_text())
    del baseline["settings"]["chip"]["hbm.channels"]
    baseline["kernels"]["layer"]["time_us"] /= 100
    (stored / "suite.baseline.json").write_text(json.dumps(baseline))
    assert "hbm.channels 64 -> 32" in tool("tpusim", "regress", "suite.toml").stdout


def test_a_suite_is_compared_with_its_baseline(stored):
    """Timings may move with the compiler; the suite's tolerance is wide."""
    done = tool("tpusim", "regress", "suite.toml")
    assert done.returncode == 0, done.stdout + done.stderr
    assert str(
        json.loads((stored / "suite.baseline.json").read_text())["kernels"]["layer"]["cycles"]
    ) in done.stdout.replace(",", "")


def keys_of(value, prefix=""):
    if isinstance(value, list):
        return set().union(*(keys_of(item, prefix) for item in value))
    if not isinstance(value, dict) or prefix.endswith("stalls."):
        return {prefix}
    return set().union(*(keys_of(item, f"{prefix}{key}.") for key, item in value.items()))


def test_the_gate_says_that_the_simulator_changed_since_release_1(stored):
    suite = stored / "suite.toml"
    suite.write_text(suite.read_text().replace('"chip.toml"', '"tpu-v5e"').replace("500%", "0.1%"))
    assert "the simulator changed: " in tool("tpusim", "regress", suite).stdout


def test_counters_open_and_no_key_has_gone(stored):
    succeed("tpusim", "run", "pod.tpux", "--json", "now.json")
    assert "cycles" in succeed("tpusim", "diff", "counters.json", "now.json")
    then, now = (json.loads((stored / name).read_text()) for name in ("counters.json", "now.json"))
    assert keys_of(then) <= keys_of(now)


def test_a_sweep_runs(stored):
    assert tool("tpusim", "sweep", "sweep.toml").stdout.startswith("2 points timed, 0 failed")


@pytest.mark.parametrize(
    ("name", "old", "command"),
    [
        ("chip.toml", "format = 1", "tpusim targets chip.toml"),
        ("suite.toml", "format = 1", "tpusim regress suite.toml"),
        ("suite.baseline.json", '"format": 1', "tpusim regress suite.toml"),
        ("counters.json", '"format": 1', "tpusim diff counters.json counters.json"),
        ("layer.s", ".format 1", "tpuc layer.s"),
    ],
)
def test_a_newer_format_is_refused(stored, name, old, command):
    (stored / name).write_text((stored / name).read_text().replace(old, old.replace("1", "2")))
    assert "needs a newer tpusim" in fail(2, *command.split())


@pytest.mark.parametrize("command", ["targets chip.toml", "regress suite.toml", "sweep sweep.toml"])
def test_a_quoted_format_is_not_taken_for_a_newer_one(stored, command):
    path = stored / command.split()[1]
    path.write_text(path.read_text().replace("format = 1", 'format = "1"'))
    assert "format must be a number" in fail(2, "tpusim", *command.split())


def test_a_newer_program_is_refused(stored):
    """The format is the first field of the FlatBuffer's root table."""
    data = bytearray((stored / "layer.tpux").read_bytes())
    table = 4 + int.from_bytes(data[4:8], "little")
    fields = table - int.from_bytes(data[table : table + 4], "little", signed=True)
    data[table + int.from_bytes(data[fields + 4 : fields + 6], "little")] = 2
    (stored / "new.tpux").write_bytes(data)
    assert "new.tpux: the program has format 2" in fail(2, "tpusim", "run", "new.tpux")


def test_a_stored_program_keeps_the_interface_of_its_model():
    """It computes (a * first - b * second) * scale, where the two weights are tied."""
    program = tpusim.load(ROOT / "tests/compatibility/interfaces/tied.tpux")
    pair = {"b": X[0, :4], "a": X[1, :4]}
    for name in ("first", "second"):
        result = program.run(pair, 3, steps=np.int64(1), **{name: X[2, :4]})
        assert_close(result.outputs, [(pair["a"] - pair["b"]) * X[2, :4] * 3])
    with pytest.raises(tpusim.BadInput, match="compiled for 3"):
        program.run(pair, scale=4)


def test_a_stored_table_keeps_its_launches():
    counters = tpusim.load(ROOT / "tests/compatibility/interfaces/rows.tpux").time()
    launch = counters["settings"]["launch_cycles"]
    rows = [
        (k["name"], k["mxu"]["useful_macs"], k["breakdown"]["launch"]) for k in counters["kernels"]
    ]
    assert rows == [("up", 64, launch), ("down", 64, launch)]


LATER = ROOT / "tests/compatibility/narrow-and-sharded"


def open_later(name):
    return (tpusim.compile if name.endswith(".s") else tpusim.load)(LATER / name)


def test_the_later_files_are_as_they_were():
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(LATER.iterdir())))
    assert digest.hexdigest()[:16] == "5afd1a250f69c625"


@pytest.mark.parametrize("name", ["experts.tpux", "experts.s"])
def test_a_stored_program_keeps_its_narrow_types_and_its_assumption(name):
    """It is a ragged product of fp8 and int4, whose result is also rounded to the other fp8."""
    program = open_later(name)
    x, w = X.astype(ml_dtypes.float8_e4m3fn), np.stack([WEIGHT, -3 * WEIGHT])
    wide, narrow = program.run(x, w.astype(ml_dtypes.int4), np.int32([1, 3])).outputs
    expected = np.concatenate([np.float32(x[:1]) @ w[0], np.float32(x[1:]) @ w[1]])
    np.testing.assert_array_equal(wide, expected)
    np.testing.assert_array_equal(narrow, expected.astype(ml_dtypes.float8_e5m2), strict=True)
    assert program.time()["assumptions"] == ["the sizes of the groups of ragged products are even"]


@pytest.mark.parametrize("name", ["segments.tpux", "segments.s"])
def test_a_stored_program_keeps_its_segments(name):
    """It multiplies the halves of a product, and each chip has some columns of both."""
    w = np.arange(128, dtype=np.float32).reshape(8, 16) % 7
    assert_close(open_later(name).run(X, w).outputs, [(X @ w[:, :8]) * (X @ w[:, 8:])])


LABELLED = ROOT / "tests/compatibility/labelled"


def test_the_labelled_files_are_as_they_were():
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(LABELLED.iterdir())))
    assert digest.hexdigest()[:16] == "66b8f09deb91beb0"


@pytest.mark.parametrize("name", ["step.tpux", "step.s"])
def test_a_stored_program_keeps_what_its_report_needs(name):
    """It takes one step of gradient descent on the sum of tanh(x @ weight)."""
    program = (tpusim.compile if name.endswith(".s") else tpusim.load)(LABELLED / name)
    weight = WEIGHT / 16
    result = program.run(weight, X, what_if=True)
    assert_close(result.outputs, [weight - X.T @ (1 - np.tanh(X @ weight) ** 2) / 8])
    then, now = json.loads((LABELLED / "counters.json").read_text()), result.counters
    assert keys_of(then) <= keys_of(now)
    assert (now["schedule"], now["memory"]) == ("xla", then["memory"])
    assert now["phases"].keys() == {"forward", "backward", "optimizer"}
    assert "Compile without --no-fusion." in [advice["change"] for advice in now["advice"]]


@pytest.mark.parametrize("name", ["offload.tpux", "offload.s"])
def test_a_stored_program_keeps_its_copies_to_the_host(name):
    path = ROOT / "tests/compatibility/language-model" / name
    result = (tpusim.compile if name.endswith(".s") else tpusim.load)(path).run(X)
    assert_close(result.outputs, [X], 0)
    assert result.counters["host"]["peak_bytes"] == X.nbytes
