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
}


class Pod(NamedTuple):
    target: str
    topology: str
    chips: int
    hbm_bytes: int
    """Of one chip."""

    def __str__(self) -> str:
        shape = self.topology.partition(":")[0]
        return self.target if self.chips == 1 else f"{self.chips} x {self.target} ({shape})"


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
    trust_remote_code: bool = False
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
        for name, count in counts.items():
            if not isinstance(count, numbers.Integral) or not 0 < count < 2**31:
                raise BadInput(f"{name} is {count!r}, but must be a whole number from 1 upward")
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise BadInput(
                f"rate is {self.rate}, but must be a positive number of requests a second"
            )
        if self.serve is not None and self.rate is not None:
            raise BadInput("give either a table of requests or a rate, but not both")
        if self.serves and self.trace:
            raise BadInput("a replay has no trace; leave out the requests to trace its steps")
        if (sharding := self.given_sharding) is None:
            return
        if sharding.chips != (pod := self.pod()).chips:
            raise BadInput(
                f"the sharding {sharding} multiplies to {sharding.chips} chips, but the topology "
                f"{self.topology} has {pod.chips}; change one of them, or use the sharding auto"
            )
        if self.sequences % (replicas := sharding.data * sharding.fsdp):
            raise BadInput(
                f"the sharding {sharding} divides the batch among {replicas} groups of chips, so "
                f"the batch of {self.sequences} must be a multiple of {replicas}"
            )

    @property
    def serves(self) -> bool:
        return self.serve is not None or self.rate is not None

    @property
    def sequences(self) -> int:
        return (32 if self.serves else 1) if self.batch is None else self.batch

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
        return Pod(target["name"], topology, count, int(target["hbm"]["gib"] * 2**30))
