"""`ggjax COMMAND`: parses a command's flags, prepares the process, and turns errors into one line."""

import importlib
import inspect
import sys
import textwrap
from collections.abc import Sequence
from types import ModuleType

from absl import flags as absl

from ggjax import __version__
from ggjax.cli import startup
from ggjax.errors import InputError, unknown

COMMANDS = {
    "attack": "attack a classifier and write a run folder",
    "evaluate": "measure clean accuracy, overall and per class",
    "sweep": "repeat an attack over noise levels, budgets and seeds",
    "reproduce": "make the paper's tables and figures",
    "export": "write a run's adversarial clouds as a dataset",
    "report": "make one HTML page from run folders",
    "train": "train a classifier, an autoencoder or an upsampler",
    "benchmark": "time the models, defenses and attacks",
}
_HELP = {"--help", "-help", "-h"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns the exit status: 2 for bad input, 1 for a system error, 130 for Ctrl-C."""
    try:
        _dispatch(*(sys.argv[1:] if argv is None else argv))
    except (InputError, absl.Error) as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("interrupted; if results were saved, the same command goes on from them", 130)
    return 0


def _dispatch(name: str = "--help", *words: str) -> None:
    if name in _HELP:
        listing = "\n".join(f"  {command:<10} {summary}" for command, summary in COMMANDS.items())
        print(f"usage: ggjax COMMAND [--FLAG=VALUE ...]\n\n{listing}\n\n`ggjax COMMAND --help` lists its flags.")
        return
    if name == "--version":
        print(f"ggjax {__version__}")
        return
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)

    command = importlib.import_module(f"ggjax.cli.{name}")
    flags = absl.FlagValues()
    command.define(flags)
    if _HELP.intersection(words):
        print(_help(name, command, flags))
        return
    arguments = flags([name, *words])[1:]
    if arguments and not hasattr(command, "ARGUMENTS"):
        raise InputError(f"unexpected argument {arguments[0]!r}; `ggjax {name}` takes only --FLAG=VALUE")
    startup.prepare(flags)
    command.run(flags, *arguments)


def _help(name: str, command: ModuleType, flags: absl.FlagValues) -> str:
    usage = f"usage: ggjax {name} [--FLAG=VALUE ...] {getattr(command, 'ARGUMENTS', '')}".rstrip()
    lines = [usage, "", inspect.getdoc(command) or "", ""]
    for flag in (flags[key] for key in flags if flags[key].name == key):
        default = "" if flag.default in (None, []) else f" (default: {flag.default_as_str})"
        text = flag.help.split(";\n")[0] + default
        lines += [f"  --{'[no]' * flag.boolean}{flag.name}", textwrap.indent(textwrap.fill(text, 100), " " * 6)]
    return "\n".join(lines)


def _fail(message: str, status: int) -> int:
    print(f"ggjax: {' '.join(message.splitlines())}", file=sys.stderr)
    startup.abandon_hosts(status)
    return status
