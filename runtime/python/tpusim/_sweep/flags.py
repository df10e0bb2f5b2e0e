"""What a sweep needs to know of the `flags` that it passes to tpuc, or to `tpusim llm`."""

from collections.abc import Collection, Sequence

from tpusim._errors import BadInput

_KEYS_BY_FLAG = {"--target": "target", "--matmul-precision": "matmul_precision"}


def values_of(flag: str, words: Sequence[str]) -> list[str]:
    """What `flag` is given, as `--flag=VALUE` or as `--flag VALUE`."""
    return [
        following if word == flag else word.removeprefix(f"{flag}=")
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if word == flag or word.startswith(f"{flag}=")
    ]


def check_flags(flags: Sequence[str], swept: Collection[str]) -> None:
    """Refuses flags that would make a row of the results say what is not so."""
    for flag, key in _KEYS_BY_FLAG.items():
        if values_of(flag, flags):
            raise BadInput(f"flags may not hold {flag}; use the key {key}")
    for flag in ("-o", "--output", "--emit"):
        if values_of(flag, flags):
            raise BadInput(f"flags may not hold {flag}, since the program must be run")
    for assignment in values_of("--set", flags):
        if (key := assignment.partition("=")[0].strip()) in swept:
            raise BadInput(f"flags may not set {key}, which [grid] sweeps")


def check_llm_flags(flags: Sequence[str], swept: Collection[str]) -> None:
    check_flags(flags, swept)
    for flag in ("--serve", "--rate", "--search", "--json", "--html", "--trace"):
        if values_of(flag, flags):
            raise BadInput(f"flags may not hold {flag}, since a point times one step")
