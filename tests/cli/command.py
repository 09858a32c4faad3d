"""Running `portamark` in a process of its own."""

import subprocess
import sys

# Measuring the ceilings would take longer than all of these tests.
_WITHOUT_CEILINGS = """
from portamark.campaign import run
from portamark.cli.main import main
run.with_ceilings = lambda run, jobs, targets: jobs
"""
# A night must not depend on the state of this checkout, or on the speed of this machine.
_STEADY = """
from portamark.measure import provenance
provenance.installed_commit = lambda: ("c" * 40, False)
from portamark.report.history import slowdowns
slowdowns._ALIKE = slowdowns._SLOWER = 1e9
"""
_PRELUDES = {"run": _WITHOUT_CEILINGS, "nightly": _STEADY + _WITHOUT_CEILINGS}


def start(folder, *arguments):
    prelude = _PRELUDES.get(arguments[0])
    program = ["-c", f"{prelude}main()"] if prelude else ["-m", "portamark"]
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
