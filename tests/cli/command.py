"""Running `portamark` in a process of its own."""

import subprocess
import sys

# Measuring the ceilings would take longer than all of these tests.
_WITHOUT_CEILINGS = """
from portamark.campaign import run
from portamark.cli.main import main
plan = run.plan
run.plan = lambda *args: [job for job in plan(*args) if job.path]
main()
"""


def start(folder, *arguments):
    program = ["-c", _WITHOUT_CEILINGS] if arguments[0] == "run" else ["-m", "portamark"]
    return subprocess.Popen(
        [sys.executable, *program, *map(str, arguments)],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def portamark(folder, *arguments):
    """Its exit status, output and errors. No mistake may end in a traceback."""
    with start(folder, *arguments) as process:
        out, err = process.communicate()
    assert "Traceback" not in out + err
    return process.returncode, out, err
