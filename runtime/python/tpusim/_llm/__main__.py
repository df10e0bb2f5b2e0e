"""The command line of `tpusim llm`."""

import argparse
import logging
import os
import sys
import warnings
from typing import NoReturn

from tpusim._children import unwinding_on_signals
from tpusim._errors import BadInput, Error, Fault
from tpusim._llm.answer import llm
from tpusim._llm.options import CHOICES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}; see tpusim llm --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "tpusim llm",
        description="Times a language model on a simulated TPU. No weights are read.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face name, a folder, or a config.json")
    add("--target", help="a preset or a target file; default: tpu-v6e")
    add("--set", action="append", metavar="KEY=VALUE", help="change a setting of the target")
    add("--topology", help="a pod, as 2x4 or a number of chips; default: one chip")
    add(
        "--sharding",
        help="auto (the default), or as in data=2,tensor=8; the other axes are fsdp, expert and "
        "sequence",
    )
    add("--schedule", choices=CHOICES["schedule"], help="default: xla, which predicts a real chip")
    add(
        "--batch",
        type=int,
        metavar="N",
        help="sequences at once; default: 1, 32 for a server, and in training one for each chip",
    )
    add("--prompt", type=int, metavar="N", help="tokens of each prompt; default: 1024")
    add("--generate", type=int, metavar="N", help="tokens to generate for each; default: 128")
    add(
        "--weights",
        choices=CHOICES["weights"],
        help="the type of the layers' weights; default: bf16",
    )
    add("--kv", choices=CHOICES["kv"], help="the type of the key-value cache; default: bf16")
    add(
        "--serve",
        nargs="?",
        const=None,
        metavar="REQUESTS.csv",
        help="replay requests, with the columns arrival_s, prompt and generate",
    )
    add("--rate", type=float, metavar="N", help="replay N requests a second, arriving at random")
    add("--train", action="store_true", help="time an optimizer step; --batch is the global batch")
    add("--seq", type=int, metavar="N", help="tokens of each sequence in training; default: 2048")
    add("--remat", choices=CHOICES["remat"], help="what the backward pass repeats; default: none")
    add(
        "--state",
        choices=CHOICES["state"],
        help="the type of the trained weights and of AdamW's moments; default: f32",
    )
    add("--search", action="store_true", help="rank topologies, shardings and batches")
    add("--latency-ms", type=float, metavar="MS", help="the longest step that the search accepts")
    add("-j", "--jobs", type=int, metavar="N", help="its processes; default: one for each core")
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler on which to search")
    add("--no-sample", action="store_true", help="simulate every layer and chip, which is slower")
    # A search has no use for the pod that a model would need, which takes long to find.
    add("--brief-errors", action="store_true", help=argparse.SUPPRESS)
    add("--trust-remote-code", action="store_true", help="run code from the model's repository")
    add("--json", metavar="FILE", help="write the answer as JSON; - is standard output")
    add("--html", metavar="FILE", help="write a page with each phase by layer and kernel")
    add("--trace", metavar="FILE", help="write a timeline of each phase")
    return parser


def _settings_of(words: list[str]) -> dict[str, str]:
    """The target checks the keys and the values."""
    settings: dict[str, str] = {}
    for key, _, value in (map(str.strip, word.partition("=")) for word in words):
        if settings.setdefault(key, value) != value:
            raise BadInput(f"--set gives {key} two values, {settings[key]} and {value}")
    return settings


def _quieten_libraries() -> None:
    """Their notices are about running the model on this host, which we do not."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logging.disable(logging.WARNING)
    for category in (FutureWarning, DeprecationWarning):
        warnings.simplefilter("ignore", category)


def main() -> int:
    try:
        options = vars(_parser().parse_args())
        if options.get("serve", "") is None and "rate" not in options:
            raise BadInput("--serve needs a table of requests, or --rate")
        options["set"] = _settings_of(options.get("set", [])) or None
        prints_json = options.get("json") == "-" and options.pop("json")
        _quieten_libraries()
        with unwinding_on_signals():
            answer = llm(**options)
        print(answer.json() if prints_json else answer.summary, end="")
    except Error as error:
        print(f"tpusim: error: {error}", file=sys.stderr)
        return 3 if isinstance(error, Fault) else 2
    except MemoryError:
        print("tpusim: error: this computer has run out of memory", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("tpusim: error: interrupted", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
