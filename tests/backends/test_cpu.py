"""The CPU backend's machine code, its threads and its disk cache."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from kernels import agree, loop, run
from portamark.backends.cpu import team
from portamark.backends.cpu.compiler import compile_library
from portamark.backends.targets import find_target, open_device

SCRIPT = """
import os, signal, sys
import numpy as np, portamark as pm

@pm.offload
def total(a):
    s = 0.0
    # pragma acc parallel loop reduction(+:s)
    for i in range(len(a)):
        s += a[i]
    return s

a = np.ones(10**6)
print(total(a), "numba" in sys.modules, flush=True)
if "fork" in sys.argv:
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(int(total(a) != 10**6))
    print(os.wait()[1])
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_a_streaming_store_survives_optimisation():
    _, (build,) = run(loop("a, b", "b[i] = 2 * a[i]"), "cpu", np.ones(9), np.ones(9))
    assert "movnt" in compile_library(build.program, build.text, "probe").get_asm_str()


def test_python_threads_stand_in_for_openmp(monkeypatch):
    monkeypatch.setattr(team, "_load_openmp", lambda: None)
    device = open_device(find_target("cpu"))
    monkeypatch.setattr(device, "team", team.Team(device.team.cores))
    assert device.team.runtime == "Python threads"
    agree(loop("a", "a[i] += i"), "cpu", np.zeros(100_000))


def test_the_cache_under_concurrency_damage_and_a_fork(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    environment = os.environ | {"PORTAMARK_CACHE_DIR": str(tmp_path / "cache")}

    def start(*args):
        command = [sys.executable, script, *args]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    for process in [start(), start()]:
        assert process.communicate()[0].startswith("1000000.0 ")
    (entry,) = (tmp_path / "cache" / "cpu").iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert start().communicate()[0] == "1000000.0 True\n"
    assert start("fork").communicate()[0] == "1000000.0 False\n0\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_a_kernel_aligns_its_stack_for_the_vectors_that_it_spills():
    _, (build,) = run(loop("a, b", "b[i] = math.sin(a[i])"), "cpu", np.ones(9), np.ones(9))
    assert "andq\t$-64, %rsp" in compile_library(build.program, build.text, "probe").get_asm_str()
