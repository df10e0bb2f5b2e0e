"""Runs a small PyTorch transformer on the simulated TPU, and checks it against PyTorch."""

import sys

import torch

import tpusim


class Transformer(torch.nn.Module):
    def __init__(self, vocabulary: int = 1000, width: int = 256) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(vocabulary, width)
        layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
        self.encoder = torch.nn.TransformerEncoder(layer, 2)
        self.head = torch.nn.Linear(width, vocabulary)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.encoder(self.embedding(tokens))
        logits: torch.Tensor = self.head(hidden)
        return logits


def main() -> int:
    torch.manual_seed(0)
    model = Transformer().eval()
    tokens = torch.randint(1000, (4, 128))
    exported = torch.export.export(model, (tokens,))
    expected = model(tokens).detach()

    device = tpusim.Device(target="tpu-v6e")
    tokens_on_device = device.put(tokens)
    failed = False
    for precision, tolerance in [("highest", 2e-4), ("default", 2e-2)]:
        program = tpusim.compile(exported, target=device.target, matmul_precision=precision)
        result = program.run(tokens_on_device, device=device)
        error = (result.outputs[0].get() - expected).abs().max() / expected.abs().max()
        time_us = result.counters["time_us"]
        print(f"{precision} precision: within {error:.1e} of PyTorch, in {time_us:.1f} us")
        failed |= not error < tolerance
    print(f"\n{result.summary}", end="")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
