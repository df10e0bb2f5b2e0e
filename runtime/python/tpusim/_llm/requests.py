"""The requests that a server is given: a table of them, or arrivals at a Poisson rate."""

import csv
import io
import math
import random
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from tpusim._errors import BadInput
from tpusim._llm.options import Options

_POISSON_REQUESTS = 2000
_MOST_TOKENS = 2**24
# Ours, and those of the Azure LLM inference traces.
_HEADINGS = [("arrival_s", "prompt", "generate"), ("timestamp", "contexttokens", "generatedtokens")]
_TIMES = {"arrival_s": "a number of seconds", "timestamp": "a time as in 2023-11-16 18:15:46.5"}


class Request(NamedTuple):
    arrival_s: float
    prompt: int
    generate: int


def _seconds(cell: str, heading: str) -> float:
    if heading == "timestamp":
        moment = datetime.fromisoformat(cell)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not math.isfinite(seconds := float(cell)):
        raise ValueError
    return seconds


def _tokens(cell: str, _heading: str) -> int:
    # Some write a thousand as 1.000.
    if (
        re.search(r"\.\d{3}$", cell)
        or not (count := float(cell)).is_integer()
        or not 0 < count <= _MOST_TOKENS
    ):
        raise ValueError
    return int(count)


def _read_row(cells: dict[str, str], headings: tuple[str, ...], place: str) -> Request:
    values = []
    for heading, read in zip(headings, (_seconds, _tokens, _tokens), strict=True):
        try:
            values.append(read(cells[heading], heading))
        except ValueError:
            wanted = _TIMES.get(heading, f"a whole number from 1 to {_MOST_TOKENS}")
            raise BadInput(
                f"{place}: {heading} is {cells[heading]!r}, but must be {wanted}"
            ) from None
    return Request(values[0], int(values[1]), int(values[2]))


def read_requests(path: Path) -> list[Request]:
    """In the order of their arrival, the first at time 0."""
    try:
        reader = csv.reader(
            io.StringIO(path.read_text("utf-8-sig")), skipinitialspace=True, strict=True
        )
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except OSError as error:
        raise BadInput(f"{path}: cannot read: {error.strerror}") from error
    except (UnicodeError, csv.Error) as error:
        raise BadInput(f"{path}: not a CSV file in UTF-8: {error}") from error
    rows = [(line, row) for line, row in rows if any(row)]
    names = [name.lower() for name in rows[0][1]] if rows else []
    headings = next((h for h in _HEADINGS if all(names.count(name) == 1 for name in h)), None)
    if headings is None:
        raise BadInput(
            f"{path}: the first line must name each of the columns arrival_s, prompt and generate "
            "once, with commas between them, or else TIMESTAMP, ContextTokens and GeneratedTokens"
        )
    requests = []
    for line, row in rows[1:]:
        if len(row) < len(names) or any(row[len(names) :]):
            raise BadInput(f"{path}:{line}: there are {len(row)} cells, but {len(names)} columns")
        requests.append(_read_row(dict(zip(names, row, strict=False)), headings, f"{path}:{line}"))
    if not requests:
        raise BadInput(f"{path}: the table has no requests")
    requests.sort(key=lambda request: request.arrival_s)
    return [r._replace(arrival_s=r.arrival_s - requests[0].arrival_s) for r in requests]


def poisson_requests(
    rate: float, prompt: int, generate: int, count: int = _POISSON_REQUESTS
) -> list[Request]:
    """The same ones each time."""
    generator, now, requests = random.Random(0), 0.0, []
    for _ in range(count):
        requests.append(Request(now, prompt, generate))
        now += generator.expovariate(rate)
    return requests


def requests_of(options: Options) -> list[Request]:
    if options.serve is not None:
        return read_requests(Path(options.serve))
    assert options.rate is not None
    return poisson_requests(options.rate, options.prompt, options.generate)
