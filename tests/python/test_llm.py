"""`tpusim llm` against counts by hand, and its errors."""

import json

import pytest
import transformers
from llm_support import tiny
from report_support import in_browser
from support import check_counters, fail, succeed

import tpusim

WIDTH, HIDDEN, LAYERS, KEYS, VOCABULARY = 1024, 4096, 2, 256, 8192
LAYER = 2 * WIDTH * (WIDTH + KEYS) + 3 * WIDTH * HIDDEN
CONFIG = {
    "model_type": "llama", "hidden_size": WIDTH, "intermediate_size": HIDDEN,
    "num_hidden_layers": LAYERS, "num_attention_heads": 8, "num_key_value_heads": 2,
    "vocab_size": VOCABULARY,
}  # fmt: skip


@pytest.fixture
def config(workspace):
    (workspace / "config.json").write_text(json.dumps(CONFIG))
    return "config.json"


def macs_of(counters, kind):
    return sum(k["mxu"]["useful_macs"] for k in counters["kernels"] if k["kind"] == kind)


def test_the_figures_follow_from_the_sizes(config):
    batch, prompt, generate = 4, 4096, 4096
    answer = tpusim.llm(config, batch=batch, prompt=prompt, generate=generate)
    prefill, decode = answer["prefill"], answer["decode"]
    for phase in (prefill, decode):
        check_counters(phase)
    head, token = WIDTH * VOCABULARY, LAYERS * 2 * KEYS * 2
    assert answer["parameters"] == LAYERS * LAYER + 2 * head + (2 * LAYERS + 1) * WIDTH
    assert answer["hbm_bytes"]["weights"] == pytest.approx(2 * answer["parameters"], rel=0.001)
    assert answer["hbm_bytes"]["cache"] == batch * (prompt + generate) * token
    assert answer["ttft_ms"] == prefill["time_us"] / 1e3
    assert answer["tokens_per_s"] == pytest.approx(batch / decode["time_us"] * 1e6)

    # The prefill has logits for its last token only, skips masked blocks, and stores no scores.
    assert macs_of(prefill, "dense") == pytest.approx(
        batch * (prompt * LAYERS * LAYER + head), rel=0.001
    )
    scores = batch * 8 * prompt * prompt
    assert 0.5 < macs_of(prefill, "attention") / (LAYERS * 2 * scores * 128) < 0.7
    assert prefill["hbm"]["peak_bytes"] < scores
    # A decode step reads each weight once, and the part of the cache that is filled.
    read = 2 * (LAYERS * LAYER + head) + batch * (prompt + generate / 2) * token
    assert decode["hbm"]["read_bytes"] == pytest.approx(read, rel=0.03)
    assert decode["hbm"]["write_bytes"] < read / 100


@pytest.mark.parametrize(("kind", "size"), [("int8", 1), ("int4", 0.5 + 2 / 128)])
def test_narrow_weights_and_caches_are_read_as_they_are(config, kind, size):
    answer = tpusim.llm(config, weights=kind, kv="int8", batch=8, prompt=2047, generate=1)
    cache = 8 * 2048 * LAYERS * 2 * (KEYS + 2 * 2)
    assert answer["hbm_bytes"]["cache"] == pytest.approx(cache, rel=0.03)
    read = size * LAYERS * LAYER + 2 * WIDTH * VOCABULARY + cache
    assert answer["decode"]["hbm"]["read_bytes"] == pytest.approx(read, rel=0.1)


@pytest.mark.parametrize("family", ["gemma2", "gpt_oss", "deepseek_v3"])
def test_no_kind_of_attention_stores_its_scores(family):
    sizes = {"hidden_size": 256, "head_dim": 128} if family != "deepseek_v3" else {}
    prefill = tpusim.llm(tiny(family, **sizes), prompt=8192)["prefill"]
    assert prefill["hbm"]["peak_bytes"] < 8192 * 8192


def test_a_sliding_window_limits_the_cache():
    answer = tpusim.llm(tiny("mistral", sliding_window=128, head_dim=128), prompt=1024)
    assert answer["hbm_bytes"]["cache"] == 2 * 2 * 2 * 128 * 128 * 2


@pytest.mark.parametrize("sharding", ["tensor=2", "expert=2"])
def test_quantized_experts_are_sharded(sharding):
    config = tiny("mixtral", hidden_size=256, intermediate_size=2048)
    answer = tpusim.llm(config, weights="int8", sharding=sharding, batch=2, prompt=8)
    experts = 2 * 4 * 3 * 256 * 2048
    assert answer["hbm_bytes"]["weights"] == pytest.approx(experts / 2, rel=0.15)


def test_experts_state_their_routing():
    assert any("ragged" in text for text in tpusim.llm(tiny("mixtral"), prompt=16)["assumptions"])


@pytest.mark.parametrize(
    ("options", "axis"), [({"prompt": 128}, "data"), ({"train": True, "seq": 256}, "fsdp")]
)
def test_the_automatic_sharding_is_near_the_best_plain_one(config, options, axis):
    def rate(sharding):
        return tpusim.llm(config, topology=4, sharding=sharding, batch=4, **options)["tokens_per_s"]

    assert rate("auto") >= max(map(rate, ["data=4", f"{axis}=2,tensor=2", "tensor=4"])) / 1.1


def test_a_training_step_follows_from_the_sizes(config):
    batch, seq, chips = 4, 1024, 2
    answers = [
        tpusim.llm(config, train=True, batch=batch, seq=seq, sharding="fsdp=2", remat=remat)
        for remat in ("none", "full", "offload")
    ]
    dense = batch * seq * (LAYERS * LAYER + WIDTH * VOCABULARY)
    causal = batch * LAYERS * 2 * WIDTH * seq * (seq + 1) / 2
    for answer in answers:
        check_counters(answer["train"])
        seconds = answer["train"]["time_us"] / 1e6
        assert answer["tokens_per_s"] == pytest.approx(batch * seq / seconds)
        flops = 3 * 2 * (dense + causal)
        assert answer["mfu"] == pytest.approx(flops / seconds / chips / 918e12, rel=0.002)
        state = 4 * answer["parameters"] / chips
        assert answer["hbm_bytes"]["weights"] == pytest.approx(state, rel=0.01)
        assert answer["hbm_bytes"]["optimizer"] == pytest.approx(2 * state, rel=0.01)
    # The backward pass needs no result of a layer's last product.
    again = batch * seq * LAYERS * (LAYER - WIDTH * HIDDEN)
    projections = batch * seq * LAYERS * WIDTH * (WIDTH + 2 * KEYS)
    assert [macs_of(answer["train"], "dense") for answer in answers] == pytest.approx(
        [3 * dense, 3 * dense + again, 3 * dense + again - projections], rel=0.001
    )
    offloaded = batch * seq * LAYERS * (2 * WIDTH + 2 * KEYS) * 2
    assert answers[2]["train"]["host"]["write_bytes"] == offloaded


@pytest.mark.parametrize("options", [{"prompt": 512}, {"train": True, "seq": 512, "remat": "full"}])
def test_a_few_layers_stand_for_all(options):
    config = tiny("gemma2", hidden_size=512, intermediate_size=2048, head_dim=128,
                  num_hidden_layers=16, layer_types=None, sliding_window=128)  # fmt: skip
    few, whole = (
        tpusim.llm(config, sharding="fsdp=2", batch=2, no_sample=every, **options)
        for every in (False, True)
    )
    assert any("of the 16 were simulated" in text for text in few["assumptions"])
    for phase in few.keys() & {"prefill", "decode", "train"}:
        check_counters(few[phase])
        assert few[phase]["cycles"] == pytest.approx(whole[phase]["cycles"], rel=0.02)
        assert few[phase]["mxu"]["useful_macs"] == whole[phase]["mxu"]["useful_macs"]


def test_compiled_steps_go_into_the_cache(config, workspace, monkeypatch):
    monkeypatch.setattr(tpusim._cache, "current", tpusim._cache.Folder(workspace / "cache"))
    first = tpusim.llm(config, prompt=64)
    monkeypatch.setattr(tpusim._compile, "run_tpuc", lambda *_: pytest.fail("it compiled again"))
    assert tpusim.llm(config, prompt=64) == first


def test_a_model_that_does_not_fit_is_told_the_smallest_pod(config):
    options = {"set": {"hbm.gib": 0.04}, "prompt": 128}
    with pytest.raises(tpusim.OutOfMemory, match="smallest topology that holds it is 2x2, with"):
        tpusim.llm(config, **options)
    with pytest.raises(tpusim.OutOfMemory, match="is 2x2, with"):
        tpusim.llm(config, topology=2, **options)
    assert tpusim.llm(config, topology="2x2", **options)["hbm_peak_bytes"] < 0.04 * 2**30


def test_a_cache_that_does_not_fit_is_divided_by_its_sequences(config):
    """It takes 0.5 GiB, and has only two heads."""
    with pytest.raises(tpusim.OutOfMemory, match="is 2x4, with the sharding data=4,tensor=2"):
        tpusim.llm(config, set={"hbm.gib": 0.14}, batch=32, prompt=16, generate=8176)


def test_what_a_sharding_cannot_divide_is_said():
    answer = tpusim.llm(tiny("gpt2", vocab_size=97), sharding="data=2,tensor=8", batch=2, prompt=8)
    said = " ".join(answer["assumptions"])
    assert "attention is split only 4 ways, not 8" in said
    assert "does not divide transformer.wte.weight" in said


def test_a_config_as_people_type_it(workspace):
    typed = {key.replace("vocab_size", "vocab_sise"): size for key, size in CONFIG.items()}
    (workspace / "typed.json").write_text(json.dumps(typed), encoding="utf-8-sig")
    assert "vocab_size is 32000" in tpusim.llm("typed.json", prompt=8)["assumptions"][0]


def test_a_model_without_a_cache_is_refused():
    config = transformers.AutoConfig.for_model("openai-gpt", n_layer=1, n_embd=32, n_head=2)
    with pytest.raises(tpusim.BadInput, match="does not take the arguments cache"):
        tpusim.llm(config, prompt=8)


def test_the_command_writes_what_the_function_returns(config, workspace):
    files = ["--json", "a.json", "--html", "a.html", "--trace", "t.json"]
    summary = succeed("tpusim", "llm", ".", "--prompt", 256, "--set", "clock_mhz=1000", *files)
    answer = tpusim.llm(".", prompt=256, set={"clock_mhz": 1000})
    assert (json.loads((workspace / "a.json").read_text()), summary) == (answer, answer.summary)
    assert len(summary.splitlines()) <= 24
    frames = "return [...document.querySelectorAll('iframe')].map(frame => frame.srcdoc)"
    pages = in_browser(workspace / "a.html", frames)
    assert ["model.layers.1.mlp.down_proj" in page for page in pages] == [True, True]
    events = json.loads((workspace / "t.json").read_text())["traceEvents"]
    end = max(event["ts"] + event["dur"] for event in events if event["ph"] == "X")
    assert end == pytest.approx(
        answer["prefill"]["time_us"] + answer["decode"]["time_us"], rel=0.01
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            "--topology 2x4 --sharding data=2,tensor=2",
            "multiplies to 4 chips, but the topology 2x4 has 8",
        ),
        ("--sharding data=2 --batch 3", "must be a multiple of 2"),
        ("--sharding model=2", "each of the axes data, fsdp, sequence, expert, tensor"),
        ("--prompt 0", "prompt is 0"),
        ("--weights int3", "invalid choice: 'int3'"),
        ("--target tpu-v9", "tpu-v9"),
        ("--remat full", "only for --train"),
        ("--train --weights int8", "does not go with --train"),
        ("--serve", "needs a table of requests"),
        ("--json config.json", "config.json"),
    ],
)
def test_bad_options_are_refused(config, flags, cause):
    assert cause in fail(2, "tpusim", "llm", config, *flags.split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"model_type": "llama", ', "not a valid JSON file"),
        ('{"model_type": "no_such_family"}', "no_such_family"),
        ('{"model_type": "llama", "hidden_size": "wide"}', "hidden_size"),
        ('{"model_type": "llama", "num_hidden_layers": 0}', "num_hidden_layers is 0"),
        ('{"model_type": "llama", "num_key_value_heads": 5}', "num_key_value_heads is 5"),
        ('{"model_type": "mixtral", "num_experts_per_tok": 9}', "num_experts_per_tok is more"),
        ('{"model_type": "bert"}', "has an encoder"),
        ('{"model_type": "t5"}', "has an encoder"),
        ('{"model_type": "gpt2", "n_positions": 512}', "has only 512 positions"),
        ('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}', "--trust-remote-code"),
    ],
)
def test_bad_configs_are_refused(workspace, text, cause):
    (workspace / "config.json").write_text(text)
    (workspace / "own.py").write_text("open('ran', 'w')")
    with pytest.raises(tpusim.BadInput, match=cause):
        tpusim.llm(workspace)
    assert not (workspace / "ran").exists()


def test_a_model_that_cannot_be_fetched_says_what_to_do(workspace, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "hf auth login" in fail(2, "tpusim", "llm", "nobody/no-such-model")
    with pytest.raises(tpusim.BadInput, match="no such file"):
        tpusim.llm("missing.json")
