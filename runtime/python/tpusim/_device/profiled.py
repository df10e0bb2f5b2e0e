"""What recording, compiling and launching do for the profiles that are open."""

from dataclasses import dataclass, field

from tpusim._device.callers import Caller, Callers


@dataclass(eq=False)
class Region:
    what_if: bool
    callers: Callers = field(default_factory=Callers)
    recompilations: dict[tuple[str, str], tuple[str, float]] = field(default_factory=dict)
    """By the line and the remedy: the latest finding, and the seconds that all of them took."""


regions: list[Region] = []


def current_caller() -> Caller | None:
    return regions[0].callers.current() if regions else None


def wants_what_if() -> bool:
    return any(region.what_if for region in regions)


def note_recompilation(source: str, finding: str, remedy: str, seconds: float) -> None:
    for region in regions:
        _, earlier = region.recompilations.get((source, remedy), ("", 0))
        region.recompilations[source, remedy] = finding, earlier + seconds
