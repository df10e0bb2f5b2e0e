class Error(Exception):
    """The first line of the message names the cause and the place."""


class BadInput(Error, ValueError):
    """Malformed or unsupported input: the tools' exit status 2."""


class Fault(Error, RuntimeError):
    """The simulated program faulted or ran out of cycles: exit status 3."""
