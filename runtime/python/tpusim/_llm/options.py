"""What the user asks about, checked before anything slow starts."""

import math
import numbers
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from tpusim._buffers import Settings, spell_settings
from tpusim._errors import BadInput

Path = str | os.PathLike[str]
CHOICES = {
    "schedule": ("xla", "best"),
    "weights": ("bf16", "int8", "fp8", "int4"),
    "kv": ("bf16", "int8", "fp8"),
    "remat": ("none", "full", "offload"),
    "state": ("f32", "bf16"),
}
# The options that only one kind of answer has a use for, after the flag that asks for that kind.
_ONLY_WITH = {"train": ("seq", "remat", "state"), "search": ("latency_ms", "jobs", "cluster")}
_NOT_WITH = {
    "train": ("prompt", "generate", "weights", "kv", "serve", "rate"),
    "search": ("serve", "rate", "html", "trace"),
}


class Pod(NamedTuple):
    target: str
    topology: str
    chips: int
    file: str
    """The text of the target's file, with the user's settings. The rest is of one chip."""
    hbm_bytes: int
    hbm_bytes_per_s: float
    peak_flops: float

    @property
    def shape(self) -> str:
        return self.topology.partition(":")[0]

    def __str__(self) -> str:
        return self.target if self.chips == 1 else f"{self.chips} x {self.target} ({self.shape})"


@dataclass(frozen=True)
class Sharding:
    """The sizes of the mesh's axes, the outermost first."""

    data: int = 1
    fsdp: int = 1
    sequence: int = 1
    expert: int = 1
    tensor: int = 1

    @staticmethod
    def parse(given: str | Mapping[str, int]) -> "Sharding":
        axes = [axis.name for axis in fields(Sharding)]
        if isinstance(given, str):
            pairs = [word.partition("=")[::2] for word in given.replace(",", " ").split()]
        else:
            pairs = [(axis, str(size)) for axis, size in given.items()]
        names = [axis for axis, _ in pairs]
        if not pairs or not all(
            axis in axes and names.count(axis) == 1 and size.isdecimal() and int(size) > 0
            for axis, size in pairs
        ):
            raise BadInput(
                f"the sharding {given!r} must be auto, or as in data=2,tensor=8, with each of the "
                f"axes {', '.join(axes)} at most once"
            )
        return Sharding(**{axis: int(size) for axis, size in pairs})

    @property
    def chips(self) -> int:
        return math.prod(vars(self).values())

    def routes_tokens(self, batch: int) -> bool:
        """Whether the axis expert divides the batch, so that each of its chips has own tokens."""
        return self.expert > 1 and batch % (self.data * self.fsdp * self.expert) == 0

    def groups(self, batch: int) -> int:
        """Among how many groups of chips it divides a batch."""
        return self.data * self.fsdp * (self.expert if self.routes_tokens(batch) else 1)

    def __str__(self) -> str:
        return ",".join(f"{axis}={n}" for axis, n in vars(self).items() if n > 1) or "none"


@dataclass(frozen=True)
class Options:
    """Each is the flag of that name."""

    target: Path = "tpu-v6e"
    set: Settings | None = None
    topology: str | int | None = None
    schedule: str = "xla"
    batch: int | None = None
    prompt: int = 1024
    generate: int = 128
    weights: str = "bf16"
    kv: str = "bf16"
    sharding: str | Mapping[str, int] = "auto"
    serve: Path | None = None
    rate: float | None = None
    train: bool = False
    seq: int = 2048
    remat: str = "none"
    state: str = "f32"
    search: bool = False
    latency_ms: float | None = None
    jobs: int = 0
    cluster: str = ""
    no_sample: bool = False
    trust_remote_code: bool = False
    brief_errors: bool = False
    json: Path | None = None
    html: Path | None = None
    trace: Path | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise BadInput(
                    f"{name} is {getattr(self, name)!r}, but must be one of {', '.join(choices)}"
                )
        counts = {"batch": self.sequences, "prompt": self.prompt, "generate": self.generate}
        counts |= {"seq": self.seq, "jobs": self.jobs or 1}
        for name, count in counts.items():
            if not isinstance(count, numbers.Integral) or not 0 < count < 2**31:
                raise BadInput(f"{name} is {count!r}, but must be a whole number from 1 upward")
        for name, unit in (("rate", "requests a second"), ("latency_ms", "milliseconds")):
            if (number := getattr(self, name)) is not None and not 0 < number < math.inf:
                raise BadInput(f"{name} is {number}, but must be a positive number of {unit}")
        if self.set is not None and not isinstance(self.set, Mapping):
            raise BadInput('set must be a dict, as in {"hbm.gb_per_s": 819}')
        for name in ("serve", "json", "html", "trace"):
            if not isinstance(getattr(self, name), str | os.PathLike | None):
                raise BadInput(f"{name} is {getattr(self, name)!r}, but must be a path")
        self._check_combination()
        self._check_sharding()

    def _check_combination(self) -> None:
        for name in self.changed():
            flag = f"--{name.replace('_', '-')}"
            for kind, own in _ONLY_WITH.items():
                if name in own and not getattr(self, kind):
                    raise BadInput(f"{flag} is only for --{kind}; add that, or leave it out")
                if name in _NOT_WITH[kind] and getattr(self, kind):
                    raise BadInput(f"{flag} does not go with --{kind}; leave out one of them")
        if self.serve is not None and self.rate is not None:
            raise BadInput("give either a table of requests or a rate, but not both")
        if self.serve is not None and self.changed().keys() & {"prompt", "generate"}:
            raise BadInput(
                "the table gives each request's tokens; leave out --prompt and --generate"
            )
        if self.serves and self.trace:
            raise BadInput("a replay has no trace; leave out the requests to trace its steps")

    def _check_sharding(self) -> None:
        if (sharding := self.given_sharding) is None:
            return
        if sharding.chips != (pod := self.pod()).chips:
            raise BadInput(
                f"the sharding {sharding} multiplies to {sharding.chips} chips, but the topology "
                f"{self.topology} has {pod.chips}; change one of them, or use the sharding auto"
            )
        replicas = sharding.data * sharding.fsdp
        if self.sequences % replicas and not (self.search and self.batch is None):
            raise BadInput(
                f"the sharding {sharding} divides the batch among {replicas} groups of chips, so "
                f"the batch of {self.sequences} must be a multiple of {replicas}"
            )

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value != field.default}

    @property
    def serves(self) -> bool:
        return self.serve is not None or self.rate is not None

    @property
    def sequences(self) -> int:
        if self.batch is not None:
            return self.batch
        if not self.train:
            return 32 if self.serves else 1
        sharding = self.given_sharding
        return sharding.data * sharding.fsdp * sharding.expert if sharding else self.pod().chips

    @property
    def given_sharding(self) -> Sharding | None:
        return None if self.sharding == "auto" else Sharding.parse(self.sharding)

    def pod(self, chips: int | None = None) -> Pod:
        """The one that was asked for, or else the most compact of so many `chips`."""
        from tpusim import _native

        sharding = self.given_sharding
        asked: Any = sharding.chips if self.topology is None and sharding else self.topology
        text, topology, count = _native.resolve_target(
            os.fspath(self.target), spell_settings(self.set), str(chips or asked or 1)
        )
        target = tomllib.loads(text)
        hbm = target["hbm"]
        rates = hbm["gb_per_s"] * 1e9, _native.peak_flops(text)
        return Pod(target["name"], topology, count, text, int(hbm["gib"] * 2**30), *rates)
