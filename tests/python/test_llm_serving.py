"""The replay against queues with known answers, and the tables of requests."""

import json
import math

import numpy as np
import pytest
from llm_support import tiny

import tpusim
from tpusim._llm.replay import Server, replay, statistics_of
from tpusim._llm.requests import Request, poisson_requests, read_requests


def server(**changes):
    """A chunk of up to 100 tokens takes 1 s, and a decode step 0.1 s."""
    return Server(8, math.inf, 100, lambda *_: 1.0, lambda *_: 0.1)._replace(**changes)


@pytest.mark.parametrize("load", [0.3, 0.7])
def test_one_slot_is_an_md1_queue(load):
    """Pollaczek and Khinchine give the mean wait."""
    service = 2 + 5 * 0.1
    requests = poisson_requests(load / service, 200, 6, count=40_000)
    first, _ = replay(requests, server(slots=1))
    wait = np.mean(first) - np.mean([request.arrival_s for request in requests]) - 2
    assert wait == pytest.approx(load * service / (2 * (1 - load)), rel=0.06)


def test_chunks_take_turns_with_decode_steps():
    first, last = replay([Request(0, 100, 4), Request(0, 150, 2), Request(9, 1, 1)], server())
    assert first == pytest.approx([1, 3.2, 10])
    assert last == pytest.approx([3.3, 3.3, 10])


def test_each_group_of_chips_takes_a_prompt():
    requests = [Request(0, 200, 1), Request(0, 100, 1), Request(0, 100, 1)]
    assert replay(requests, server(groups=2))[0] == pytest.approx([2, 1, 2])


def test_a_step_is_given_its_batch_and_its_mean_context():
    steps = []
    timed = server(decode_seconds=lambda *step: steps.append(step) or 0.1)
    replay([Request(0, 10, 4), Request(0, 31, 2)], timed)
    assert steps == [(1, 10), (2, 21), (1, 12)]


def test_a_request_waits_for_pages():
    requests = [Request(0, 30, 11)] * 2
    assert replay(requests, server(pages=5))[0] == pytest.approx([1, 3])
    assert replay(requests, server(pages=6))[0] == pytest.approx([1, 2.1])


def test_a_saturated_server_fills_its_batch():
    statistics = statistics_of([Request(0, 1, 1001)] * 800, server())
    assert statistics["tokens_per_s"] == pytest.approx(1001 / (1 + 1000 * 0.1 / 8), rel=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "arrival_s,prompt,generate\n0,374,44\n4.5,396,109\n",
        '\ufeffGenerate, "prompt", arrival_s,note\r\n109, 396.0, 14.5,b\r\n'
        "\r\n44,374,10,a,\r\n,,,\r\n",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n"
        "2023-11-16 18:15:46.5000000,374,44\n2023-11-16 18:15:51.0000000,396,109",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n"
        "2024-05-10 00:00:00+00:00,374,44\n2024-05-10 00:00:04.500000+00:00,396,109",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "r.csv").write_bytes(text.encode())
    assert read_requests(tmp_path / "r.csv") == [(0, 374, 44), (4.5, 396, 109)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("0,5,0", "r.csv:2: generate is '0'"), ("0,5,1\nnan,5,1", "r.csv:3: arrival_s is 'nan'"),
     ("0,1,024,5", "r.csv:2: there are 4 cells"), ("0,2.5,1", "prompt is '2.5'"),
     ("0,1.000,1", "prompt is '1.000'"), ("", "no requests")],
)  # fmt: skip
def test_a_bad_cell_is_named(tmp_path, rows, cause):
    (tmp_path / "r.csv").write_text(f"arrival_s,prompt,generate\n{rows}")
    with pytest.raises(tpusim.BadInput, match=cause):
        read_requests(tmp_path / "r.csv")


def test_an_idle_server_takes_the_time_of_its_steps(workspace):
    (workspace / "r.csv").write_text("arrival_s,prompt,generate\n0,512,20\n10,512,20\n")
    config = tiny("llama", hidden_size=1024, intermediate_size=8192, head_dim=128)
    serving = tpusim.llm(config, serve="r.csv", batch=4, json="a.json", html="a.html")["serving"]
    alone = tpusim.llm(config, prompt=512, generate=20)
    assert serving["requests"] == 2
    assert serving["ttft_ms"]["p99"] == pytest.approx(alone["ttft_ms"], rel=0.2)
    assert serving["tpot_ms"]["p50"] == pytest.approx(1e3 / alone["tokens_per_s"], rel=0.1)
    assert json.loads((workspace / "a.json").read_text())["serving"] == serving
    assert (workspace / "a.html").read_text().count("<polyline") == 4
