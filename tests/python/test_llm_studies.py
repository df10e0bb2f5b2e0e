"""Searches, suites and sweeps give what single runs of `tpusim llm` do."""

import csv
import json
import shutil

import pytest
from support import ROOT, succeed, tool

import tpusim


@pytest.fixture
def stored(workspace):
    shutil.copytree(ROOT / "tests/compatibility/language-model", workspace, dirs_exist_ok=True)
    return workspace


def test_a_search_ranks_what_meets_its_limit(stored, capfd):
    options = {"topology": 2, "batch": 64, "prompt": 64}
    alone = {x: tpusim.llm("config.json", sharding=x, **options) for x in ("data=2", "tensor=2")}
    fast, slow = sorted(alone, key=lambda sharding: -alone[sharding]["tokens_per_s"])
    limit = sum(answer["decode"]["time_us"] for answer in alone.values()) / 2e3
    answer = tpusim.llm("config.json", search=True, latency_ms=limit, jobs=1, **options)
    rows = answer["search"]
    assert [(row["sharding"], row["status"]) for row in rows] == [(fast, "ok"), (slow, "too slow")]
    assert rows[0]["tokens_per_s_per_chip"] == alone[fast]["tokens_per_s"] / 2
    assert answer.summary.index(fast) < answer.summary.index(slow)
    assert "[2/2]" in capfd.readouterr().err


def test_a_stored_suite_gates_tokens_per_second(stored):
    """Timings may move with the compiler, so its tolerance is wide."""
    rate = tpusim.llm("config.json", batch=2, prompt=64)["tokens_per_s"]
    assert f"({rate:.1f} tokens/s)" in succeed("tpusim", "regress", "suite.toml")
    suite = stored / "suite.toml"
    suite.write_text('set = { "hbm.gb_per_s" = 10 }\n' + suite.read_text())
    done = tool("tpusim", "regress", suite)
    assert done.returncode == 1
    assert "slower      tiny/decode" in done.stdout


def test_a_stored_sweep_has_tokens_per_second(stored):
    assert " 0 failed" in tool("tpusim", "sweep", "sweep.toml").stdout
    (row,) = csv.DictReader((stored / "sweep.results.csv").read_text().splitlines())
    alone = tpusim.llm("config.json", prompt=64, set={"hbm.gb_per_s": 400})
    assert float(row["tokens_per_s"]) == pytest.approx(alone["tokens_per_s"])


def test_no_key_of_a_stored_answer_has_gone(stored):
    then = json.loads((stored / "answer.json").read_text())
    now = tpusim.llm("config.json", prompt=64)
    assert then.keys() <= now.keys()
    assert (now["format"], now["parameters"]) == (then["format"], then["parameters"])
