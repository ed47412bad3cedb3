"""The command line. A command is a module of this package, listed in `main.COMMANDS`, that has:

- a docstring, which is its help text;
- `define(flags)`, which defines its absl flags on the given `FlagValues`, never on the global ones;
- `run(flags)`, which does the work. With `ARGUMENTS = "RUN..."` in the module it is `run(flags, *arguments)`.

JAX and the rest of the library are imported inside `run`, so that `--help` and mistyped flags answer at once.
"""
