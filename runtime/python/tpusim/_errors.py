class Error(Exception):
    """The first line of the message names the cause and the place."""


class BadInput(Error, ValueError):
    """Malformed or unsupported input: the tools' exit status 2."""


class OutOfMemory(BadInput):
    """A program or a tensor does not fit into the simulated HBM."""


class Fault(Error, RuntimeError):
    """The simulated program faulted or ran out of cycles: exit status 3."""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
