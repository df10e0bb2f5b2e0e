"""Training on the device follows the CPU, and soon compiles nothing more."""

import copy
import functools

import lightning
import pytest
import torch
import transformers
from test_models import download, small_llama
from torch import nn
from torch_support import F, assert_close

import torch_tpu
import tpusim.lightning
from tpusim._device.graphs import RecordedGraph

pytestmark = pytest.mark.usefixtures("device")


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(19, 16), nn.Linear(16, 5)
        self.layer = nn.TransformerEncoderLayer(16, 2, 24, 0, "gelu", batch_first=True)

    def forward(self, tokens):
        return self.head(self.layer(self.embedding(tokens)).mean(1))


def mlp():
    return nn.Sequential(nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 5))


def cnn():
    return nn.Sequential(
        nn.Conv2d(3, 6, 3, padding=1, bias=False), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(6, 8, 3, 2, 1, groups=2), nn.Tanh(), nn.AdaptiveAvgPool2d(2), nn.Flatten(),
        nn.Linear(32, 5),
    )  # fmt: skip


MODELS = {
    "mlp": (mlp, lambda: torch.randn(4, 8, 12)),
    "cnn": (cnn, lambda: torch.randn(4, 8, 3, 10, 10)),
    "transformer": (Transformer, lambda: torch.randint(19, (4, 8, 7))),
}
OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, 0.05, 0.9, weight_decay=1e-3),
    "adam": lambda weights: torch.optim.Adam(weights, 0.01),
    "adamw": lambda weights: torch.optim.AdamW(weights, 0.01, foreach=True),
}


def train(model, make_optimizer, batches, labels):
    optimizer, losses = make_optimizer(model.parameters()), []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)
    for step in range(20):
        if step == 2:
            torch_tpu.clear_metrics()
        optimizer.zero_grad()
        loss = F.cross_entropy(model(batches[step % 4]), labels[step % 4])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("name", MODELS)
def test_the_loss_follows_the_cpu(name, optimizer):
    model, batches, labels = MODELS[name][0](), MODELS[name][1](), torch.randint(5, (4, 8))
    expected = train(copy.deepcopy(model), OPTIMIZERS[optimizer], batches, labels)
    losses = train(model.to("tpu"), OPTIMIZERS[optimizer], batches.to("tpu"), labels.to("tpu"))
    assert losses == pytest.approx(expected, rel=1e-3)
    assert sum(losses[-4:]) < sum(losses[:4])
    assert (torch_tpu.recompilations(), torch_tpu.counter_value("CachedCompile")) == ([], 18)


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: torch.optim.SGD(weights, 0.05, 0.9, 0, 0.1, True, fused=True),
        lambda weights: torch.optim.Adam(weights, 0.01, weight_decay=0.1, amsgrad=True, fused=True),
        lambda weights: torch.optim.AdamW(weights, 0.01, weight_decay=0.5, fused=True),
    ],
)
def test_fused_optimizers(make):
    model, batches, labels = mlp(), torch.randn(4, 8, 12), torch.randint(5, (4, 8))
    expected = train(copy.deepcopy(model), make, batches, labels)
    losses = train(model.to("tpu"), make, batches.to("tpu"), labels.to("tpu"))
    assert losses == pytest.approx(expected, rel=1e-4)
    assert torch_tpu.recompilations() == []


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(4, 6, (3, 2), (2, 3), (1, 2), (2, 1), groups=2),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.MaxPool2d(2, 1, dilation=2),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), nn.AvgPool2d(2, 4),
        nn.AdaptiveAvgPool2d((4, 3)), nn.GroupNorm(2, 4), nn.RMSNorm(11), nn.PReLU(4),
        nn.Upsample(scale_factor=1.5), nn.Upsample((5, 17), mode="bilinear"), nn.ReflectionPad2d(2),
        nn.ReplicationPad2d(2), nn.AdaptiveMaxPool2d(2), nn.BatchNorm2d(4).eval(),
        nn.Sequential(nn.Flatten(1, 2), nn.Conv1d(36, 5, 3), nn.GRU(9, 4)),
        nn.Sequential(nn.Flatten(1, 2), nn.Conv1d(36, 5, 3), nn.LSTM(9, 4)),
    ],
    ids=lambda layer: type(layer).__name__,
)  # fmt: skip
def test_gradients(layer):
    def gradients(module, x):
        y = module(x.requires_grad_())
        y = y[0] if isinstance(y, tuple) else y
        return [g.cpu() for g in torch.autograd.grad(y.sin().sum(), [x, *module.parameters()])]

    x = torch.randn(2, 4, 9, 11)
    actual = gradients(copy.deepcopy(layer).to("tpu"), x.to("tpu"))
    assert_close(actual, gradients(layer, x), rtol=1e-4, atol=1e-4)


def test_the_trainer_of_hugging_face(workspace):
    config = transformers.GPT2Config(vocab_size=31, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    model, seen = transformers.GPT2LMHeadModel(config), set()
    model.transformer.wte.register_forward_pre_hook(lambda _, args: seen.add(args[0].device.type))
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(5, (16, 8))]
    options = transformers.TrainingArguments(
        workspace, per_device_train_batch_size=4, max_steps=8, learning_rate=0.02, logging_steps=1,
        report_to=[], save_steps=8,
    )  # fmt: skip
    trainer = transformers.Trainer(model, options, train_dataset=rows)
    trainer.train()
    losses = [row["loss"] for row in trainer.state.log_history if "loss" in row]
    assert (seen, torch_tpu.fallback_ops()) == ({"tpu"}, [])
    assert losses[-1] < 0.8 * losses[0]
    assert (workspace / "checkpoint-8/model.safetensors").exists()


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model, self.places, self.losses = mlp(), set(), []

    def training_step(self, batch):
        self.places.add(batch[0].device.type)
        loss = F.cross_entropy(self.model(batch[0]), batch[1])
        self.log("loss", loss, on_epoch=True)
        self.losses.append(loss.item())
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


@pytest.mark.filterwarnings("ignore")
def test_lightning(workspace):
    rows = torch.utils.data.TensorDataset(torch.randn(16, 12), torch.randint(5, (16,)))
    batches, ours = torch.utils.data.DataLoader(rows, 4), Classifier()
    theirs = copy.deepcopy(ours)
    lightning.Trainer(strategy=tpusim.lightning.Strategy(), max_epochs=2).fit(ours, batches)
    lightning.Trainer(accelerator="cpu", max_epochs=2).fit(theirs, batches)
    assert ours.places == {"tpu"}
    assert ours.losses == pytest.approx(theirs.losses, rel=1e-4)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_the_gradient_of_a_large_margin_keeps_its_digits(reduction):
    def gradient(place):
        x = torch.tensor([-2.0, 9, 15, -25], device=place, requires_grad=True)
        target = torch.tensor([1.0, 1, 1, -1], device=place)
        return torch.autograd.grad(F.soft_margin_loss(x, target, reduction=reduction), x)[0].cpu()

    assert_close(gradient("tpu"), gradient("cpu"), rtol=1e-5, atol=0)


@pytest.mark.pretrained
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate_gives_the_greedy_tokens(cache):
    model = download(transformers.AutoModelForCausalLM.from_pretrained, "distilbert/distilgpt2")
    prompt = torch.tensor([[464, 3139, 286, 4881, 318]])
    options = {"do_sample": False, "pad_token_id": 50256, "max_new_tokens": 6}
    expected = model.generate(prompt, **options)
    tokens = model.to("tpu").generate(prompt.to("tpu"), cache_implementation=cache, **options)
    assert tokens.tolist() == expected.tolist()


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"cache_implementation": "static"}])
def test_generate_does_not_compile_the_model_for_each_token(options, monkeypatch):
    model, prompt = small_llama(), torch.randint(211, (2, 5))
    options = options | {"do_sample": False, "max_new_tokens": 8, "min_new_tokens": 8}
    expected = model.generate(prompt, **options)
    texts, original = [], RecordedGraph.text
    monkeypatch.setattr(RecordedGraph, "text", lambda g: texts.append(original(g)) or texts[-1])
    tokens = model.to("tpu").generate(prompt.to("tpu"), **options)
    assert tokens.tolist() == expected.tolist()
    # Only the MLP has this width. The prompt, the first steps and two pieces have an MLP.
    assert sum("x160x" in text for text in texts) <= 5


@pytest.mark.parametrize("splits", [True, False])
def test_a_step_with_a_growing_state_is_split_around_it(splits):
    def run(place):
        x = state = torch.linspace(0, 1, 8 + splits).reshape(1, -1).to(place)
        for _ in range(5):
            for _ in range(10):
                x = x.sin() + 1
            state = torch.cat([state, x])
            x = state.mean(0, keepdim=True)
            for _ in range(10):
                x = x.cos() * 2
            torch_tpu.sync()
        return state.cpu()

    with torch_tpu.configure(split_graphs=splits):
        assert_close(run("tpu"), run("cpu"))
        assert torch_tpu.counter_value("SplitGraph") == 4 * splits
        first = torch_tpu.metric_data("SimulatedCycles")[:2]
        assert first[0] == 5 + 2 * 4 * splits
        torch_tpu.clear_metrics()
        run("tpu")
        assert torch_tpu.metric_data("SimulatedCycles")[:2] == first
        assert torch_tpu.recompilations() == []


@torch.no_grad()
def test_decoding_with_a_static_cache_compiles_once():
    model, prompt = small_llama(), torch.randint(211, (1, 5))
    expected = model.generate(prompt, do_sample=False, max_new_tokens=9, min_new_tokens=9)
    cache, token, tokens = (
        transformers.StaticCache(model.to("tpu").config, 16),
        prompt.to("tpu"),
        [],
    )
    for step in range(9):
        if step == 2:
            torch_tpu.clear_metrics()
        token = model(token, cache=cache).logits[:, -1:].argmax(-1)
        tokens.append(token.item())
    assert tokens == expected[0, 5:].tolist()
    assert torch_tpu.recompilations() == []


@pytest.mark.pretrained
def test_gpt2_with_tied_weights_and_checkpoints_follows_the_cpu():
    def losses(device, steps=3):
        off = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "use_cache": False}
        load = functools.partial(transformers.GPT2LMHeadModel.from_pretrained, n_layer=2, **off)
        model = download(load, "distilbert/distilgpt2").train()
        model.gradient_checkpointing_enable()
        optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
        model.to(device)
        tokens = torch.tensor([[464, 3139, 286, 4881, 318, 6342, 13, 383]]).to(device)
        for _ in range(steps):
            loss = model(tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.item()
        assert model.lm_head.weight is model.transformer.wte.weight

    assert list(losses("tpu:0")) == pytest.approx(list(losses("cpu")), rel=1e-3)
