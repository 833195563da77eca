"""Runs Python scripts in real processes."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
#: Python's arguments for starting a script on several ranks of this machine.
RANKS = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")


def output(*arguments, cwd=ROOT, **environment):
    """Run Python with these arguments and variables, check that it succeeds, and return stdout."""
    run = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def on_ranks(ranks, script, *arguments):
    """Run a script in this many processes of one PyTorch group, and return their stdout."""
    return output(*RANKS, f"--nproc-per-node={ranks}", script, *arguments)
