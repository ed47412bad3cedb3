"""Times the command line as whole processes, start-up and compilation included."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_MAIN = "import sys; from ggjax.cli.main import main; sys.exit(main())"


def time_commands() -> str:
    """A table of seconds and peak memory for `--help` and the demo, with an empty compilation cache and a full one."""
    # Linux counts a child from its parent's size at the fork, so the memory of a small command is only an upper bound.
    lines = ["| Command | Seconds | Memory, MB | Seconds a cloud |", "|---|---:|---:|---:|"]
    with tempfile.TemporaryDirectory() as scratch:
        runs = {
            "`attack --help`": ["--help"],
            "The demo, nothing cached": [],
            "The demo, compiled code cached": [],
            "Its first result, `--limit=1`": ["--limit=1"],
        }
        for index, (label, flags) in enumerate(runs.items()):
            out = Path(scratch, str(index))
            command = [sys.executable, "-c", _MAIN, "attack", "--target=curvenet", f"--out={out}", *flags]
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/cache"}
            began = time.perf_counter()
            with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
                _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            if status:
                raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
            each = f"{json.loads((out / 'summary.json').read_text())['seconds_per_cloud']:.2f}" if out.exists() else ""
            lines.append(f"| {label} | {seconds:.1f} | {usage.ru_maxrss / 1024:.0f} | {each} |")
    return "\n".join(lines)
