"""The error for mistakes that a user can mend."""

from collections.abc import Iterable, Mapping


class InputError(ValueError):
    """Bad input. The message names the cause in one line, which the command line prints without a traceback."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices."""
    return InputError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")


def choose[T](kind: str, name: str, choices: Mapping[str, T]) -> T:
    """`choices[name]`, or an error that lists the valid names."""
    if name not in choices:
        raise unknown(kind, name, choices)
    return choices[name]
