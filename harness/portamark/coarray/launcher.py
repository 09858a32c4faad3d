"""Starting a Python program on several images, here or through a site's launcher."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import psutil

from portamark.backends import host
from portamark.errors import UnavailableError, UsageError

_FORKER = "mpiexec.gforker"
# Shared memory only, so that no socket is opened.
_LOCAL = {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}
_REPEATS_US = re.compile(r"Abort\(1\) on node \d+ ")
_FORKERS_LINE = re.compile(r"\[0\](\d+):Return code = (\d+)(?:, signaled with (.+))?")
_SENT_BY_FORKER = ("Quit", "Interrupt")
_PLACEHOLDER = "{images}"
_ENDING_S = 3
MAX_LOCAL_IMAGES = 1024


@dataclass(frozen=True)
class Launcher:
    """`command` is the site's, such as `srun`. With none, the images are this machine's."""

    command: str | None = None
    threads: int | None = None  # for each image

    def words(self, images: int) -> list[str]:
        if self.command is None:
            path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
            if not (forker := shutil.which(_FORKER, path=path)):
                raise UnavailableError(
                    "several images need MPI: install the extra `local`, or give the site's "
                    "launcher, as in `--launcher mpiexec`"
                )
            if images > MAX_LOCAL_IMAGES:
                raise UsageError(f"one machine takes at most {MAX_LOCAL_IMAGES} images")
            return [forker, "-n", str(images)]
        try:
            words = shlex.split(self.command)
        except ValueError as error:
            raise UsageError(f"cannot read the launcher `{self.command}`: {error}") from None
        if not words or not shutil.which(words[0]):
            raise UsageError(f"the launcher `{self.command}` names no program here")
        words += ["-n", _PLACEHOLDER] * (_PLACEHOLDER not in self.command)
        return [word.replace(_PLACEHOLDER, str(images)) for word in words]

    def run(self, images: int, arguments: Sequence[str], errors: Callable[[str], object]) -> str:
        """Run Python with these arguments, and pass on the lines of its standard error.

        Give what the launcher says went wrong. Saying nothing does not show that all is well.
        """
        settings = os.environ | ({} if self.command else _LOCAL)
        settings |= {host.THREADS: str(self.threads)} if self.threads else {}
        if not self.command:  # an image whose launcher is gone would wait in MPI's start forever
            arguments = host.tethered(arguments)
        process = subprocess.Popen(
            [*self.words(images), sys.executable, *arguments],
            env=settings,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            preexec_fn=partial(
                host.die_with_parent,
                signal.SIGTERM if self.command else signal.SIGKILL,
                os.getpid(),
            ),
        )
        endings = []
        try:
            for line in process.stderr or ():
                if _REPEATS_US.match(line):
                    continue
                if not (match := _FORKERS_LINE.fullmatch(line.strip())):
                    errors(line)
                elif match[3] and match[3] not in _SENT_BY_FORKER:
                    endings.append(f"image {match[1]} was ended by a signal ({match[3]})")
                elif match[2] != "0":
                    endings.append(f"image {match[1]} ended with status {match[2]}")
            status = process.wait()
        finally:
            _end(process)
        return next(iter(endings), f"the launcher ended with status {status}" * bool(status))


def _end(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_ENDING_S)
        process.kill()
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
