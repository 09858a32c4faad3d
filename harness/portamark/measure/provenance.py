"""Where, when and with what a measurement is made."""

from __future__ import annotations

import itertools
import json
import os
import platform
import re
import secrets
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from portamark.backends import host
from portamark.backends.device import Target
from portamark.backends.targets import own_target
from portamark.coarray.world import world

_MAX_REASON = 2000


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def run_name(started: datetime, suffix: str) -> str:
    return f"{started:%Y%m%dT%H%M%SZ}-{suffix}"


def _git(*arguments: str) -> str | None:
    try:
        command = ["git", "-C", str(Path(__file__).parents[1]), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()


def _is_checkout() -> bool:
    return bool(_git("ls-files", "--error-unmatch", "__init__.py"))  # not one around a venv


def commit_dates() -> dict[str, float]:
    """The checkout's commits, parents first, with timestamps that never go back."""
    order = ("--all", "--date-order", "--reverse", "--timestamp")
    rows = [
        line.split() for line in ((_is_checkout() and _git("rev-list", *order)) or "").splitlines()
    ]
    dates = itertools.accumulate((float(date) for date, _ in rows), max)
    return {commit: date for (_, commit), date in zip(rows, dates, strict=True)}


def uncommitted_changes() -> str:
    return _git("diff", "HEAD", "--", ":/harness", ":/suites") or ""


def installed_commit() -> tuple[str, bool]:
    """Portamark's own commit, and whether its code or a tracked file has changed since.

    Results do not count, nor do new files beside the code, such as a scheduler's logs.
    """
    if _is_checkout():
        status = ("--no-optional-locks", "status", "--porcelain")
        edits = _git(*status, "--untracked-files=no", "--", ":/", ":(top,exclude)results")
        additions = _git(*status, "--", ":/harness", ":/suites")
        return _git("rev-parse", "--verify", "HEAD") or "", (edits, additions) != ("", "")
    origin = json.loads(metadata.distribution("portamark").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id", ""), False


@dataclass(frozen=True)
class Run:
    name: str
    machine: str
    commit: str
    dirty: bool
    quick: bool = False

    @staticmethod
    def begin(machine: str | None, quick: bool = False) -> Run:
        name = run_name(datetime.now(UTC), secrets.token_hex(3))
        return Run(name, machine or platform.node(), *installed_commit(), quick)

    def provenance(
        self, target: Target, threads: int | None = None, images: int = 1
    ) -> dict[str, Any]:
        """The fields that every record of this run on `target` starts with."""
        usable = len(host.usable_cores())
        threads = threads or max(1, usable // images)
        cores = min(threads * images, usable)
        versions = {name: metadata.version(name) for name in ("portamark", "numpy", "asv")}
        return {
            "run": self.name,
            "started": now(),
            "machine": self.machine,
            "commit": self.commit,
            "dirty": self.dirty,
            "quick": self.quick,
            "device": target.device if target.is_gpu else host.device_name(cores),
            "backend": target.backend,
            "target": target.name,
            "threads": None if target.is_gpu else threads,
            "hardware": target.hardware if target.is_gpu else host.hardware(cores),
            "versions": {
                "system": f"{platform.system()} {platform.release()}",
                "python": platform.python_version(),
                **versions,
                **target.versions,
            },
        }


def of_the_images(target: Target) -> dict[str, Any]:
    """The fields that only the running images know. Every image calls it."""
    images, own = world(), own_target(target)
    if not (job := images.job):
        cores, nodes, is_crowded = len(host.usable_cores()), 1, False
    else:
        cores, nodes, is_crowded = job.node_cores, job.nodes, images.reduced(job.is_crowded, max)
    if target.is_gpu:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        units, kind = len(set(images.everyones((platform.node(), visible, own.name)))), "GPUs"
        found = {"device": target.device, "oversubscribed": is_crowded or units < images.size}
    else:
        units, kind = nodes, "nodes"
        found = {"device": host.device_name(cores), "oversubscribed": is_crowded}
        found["threads"] = len(host.usable_cores())
    found["device"] = f"{found['device']}{f' x {units} {kind}' * (units > 1)}"
    return found | {"nodes": nodes}


def scrubbed(reason: str, *files: Path) -> str:
    """A reason fit to publish: paths, which hold user names, are cut to their last part."""
    for folder in (*(file.parent for file in files), Path.cwd(), Path.home()):
        if len(folder.parts) > 1:
            reason = re.sub(rf"{re.escape(str(folder))}(?![\w-])", "/folder", reason)
    return re.sub(r"(?<![\w.)\]])/(?:[^\s/:'\"]+/)*(?=[^\s/=])", "", reason)[:_MAX_REASON]
