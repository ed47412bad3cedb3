"""Times the command line as whole processes, start-up and compilation included."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
"""Runs a command from a small process, since Linux counts a child's memory from its parent's size at the fork."""


def time_commands() -> str:
    """A table of seconds and peak memory for `--help` and the demo, with an empty compilation cache and a full one."""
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
            command = [sys.executable, "-m", "ggjax", "attack", "--target=curvenet", f"--out={out}", *flags]
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/cache"}
            watched = subprocess.check_output([sys.executable, "-c", _WATCHER, *command], env=environment)
            seconds, megabytes = map(float, watched.split())
            each = f"{json.loads((out / 'summary.json').read_text())['seconds_per_cloud']:.2f}" if out.exists() else ""
            lines.append(f"| {label} | {seconds:.1f} | {megabytes:.0f} | {each} |")
    return "\n".join(lines)
