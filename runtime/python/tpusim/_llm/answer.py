"""`tpusim.llm`. It imports PyTorch and Transformers only once the options are known to be good."""

import dataclasses
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

from tpusim._errors import BadInput
from tpusim._llm.accuracy import accuracy_of
from tpusim._llm.options import Options
from tpusim._llm.requests import requests_of
from tpusim._llm.summary import summary_of

_FORMAT = 1


class Answer(dict[str, Any]):
    """What `tpusim llm --json` writes. `summary` is what the command prints."""

    summary = ""

    def json(self) -> str:
        return json.dumps(self, indent=2) + "\n"


def _check_paths(model: Any, options: Options) -> None:
    from tpusim import _native

    inputs = [("the requests", options.serve or "")]
    if isinstance(model, str | os.PathLike):
        inputs += [
            ("the config", path)
            for path in (Path(model), Path(model, "config.json"))
            if path.is_file()
        ]
    _native.check_output_paths(
        inputs, [(f"--{name}", getattr(options, name) or "") for name in ("json", "html", "trace")]
    )


def _finished(answer: Answer, options: Options) -> Answer:
    from tpusim import _native

    answer.summary = summary_of(answer, options)
    if options.json:
        _native.write_file(options.json, answer.json().encode())
    return answer


def llm(model: Any, **options: Any) -> Answer:
    """Times a language model from its Hugging Face name, folder, config.json or config object.

    No weights are read. The options are the flags of `tpusim llm`.
    """
    if unknown := options.keys() - {field.name for field in dataclasses.fields(Options)}:
        raise BadInput(f"tpusim.llm has no option {min(unknown)!r}")
    asked = Options(**options)
    pod, requests = asked.pod(), requests_of(asked) if asked.serves else []
    _check_paths(model, asked)
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise BadInput("tpusim llm needs PyTorch and Transformers; pip install 'tpusim[llm]'")
    from tpusim._llm import files, generation, search, serving, training
    from tpusim._llm.decoder import Decoder

    decoder = Decoder(model, asked)
    if asked.search:
        answer = Answer(format=_FORMAT, model=decoder.name, parameters=decoder.parameters)
        answer |= {"target": pod.target, "schedule": asked.schedule}
        answer |= {"accuracy": accuracy_of(asked, pod), "search": search.rank(decoder)}
        answer["assumptions"] = search.ASSUMPTIONS
        return _finished(answer, asked)
    plan: serving.Serving | training.Training | generation.Generation
    if asked.serves:
        plan, assumed = serving.time_serving(decoder, requests), serving.ASSUMPTIONS
    elif asked.train:
        plan, assumed = training.time_training(decoder), training.ASSUMPTIONS
    else:
        plan, assumed = generation.time_generation(decoder), []
    figures, assumed = plan.figures(), decoder.assumptions(plan.placement) + assumed
    assumed += [text for phase in plan.launches for text in figures[phase].get("assumptions", [])]
    answer = Answer(
        format=_FORMAT,
        model=decoder.name,
        parameters=decoder.parameters,
        target=pod.target,
        topology=pod.topology,
        chips=pod.chips,
        sharding=str(plan.placement.sharding),
        schedule=asked.schedule,
        accuracy=accuracy_of(asked, pod),
        assumptions=list(dict.fromkeys(assumed)),
        **figures,
    )
    _finished(answer, asked)
    if asked.html:
        files.write_page(asked.html, answer, answer.summary, plan.launches, asked)
    if asked.trace:
        files.write_trace(asked.trace, plan.launches, asked)
    return answer
