"""The options that several commands share, and how their text is read."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer

from portamark.errors import UsageError


def _list_option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


Many = list[str] | None
Workloads = Annotated[
    Many,
    typer.Argument(
        metavar="[WORKLOAD]...",
        help="Names, groups, globs, or paths of your own files or folders.",
        show_default=False,
    ),
]
Backend = Annotated[
    Many, _list_option("--backend", "LIST", "cpu, opencl, cuda. Default: all found.")
]
Device = Annotated[
    Many, _list_option("--device", "LIST", "Names from `portamark devices`, cpu or gpu.")
]
Layout = Annotated[Many, _list_option("--layout", "LIST", "source, aos, soa, aosoa.")]
Offload = Annotated[
    Many,
    _list_option("--offload", "LIST", "Granularities: loop, region, fused, streamed, split, auto."),
]
DeviceMemory = Annotated[
    str | None,
    typer.Option(
        "--device-memory",
        metavar="SIZE",
        help="The most to hold on a device: bytes, or as in 256M, 1.5GiB, 2GB.",
        show_default=False,
    ),
]
Size = Annotated[
    Many, _list_option("--size", "LIST", "test, small, large, huge, or a workload's own.")
]
Images = Annotated[Many, _list_option("--images", "LIST", "Counts of coarray images.")]
Threads = Annotated[
    Many, _list_option("--threads", "LIST", "Cores for each image. Default: its share of all.")
]
Launcher = Annotated[
    str | None,
    typer.Option(
        "--launcher",
        metavar="COMMAND",
        help="Starts the images, as in 'srun' or 'mpiexec -np {images}'. Default: on this machine.",
        show_default=False,
    ),
]
Weak = Annotated[bool, typer.Option("--weak", help="Grow each problem with the count of images.")]
Baseline = Annotated[
    Many,
    _list_option(
        "--baseline", "LIST", "Also run these: numba, numpy, cupy, hand-tuned, all, or your file."
    ),
]
Untuned = Annotated[bool, typer.Option("--untuned", help="Ignore what `portamark tune` kept.")]
Precision = Annotated[Many, _list_option("--precision", "LIST", "float64, float32.")]
Set = Annotated[Many, _list_option("--set", "NAME=N,...", "Size parameters, as in n=300,steps=24.")]
Input = Annotated[
    Path | None,
    typer.Option(
        "--input",
        metavar="FILE",
        exists=True,
        dir_okay=False,
        help="The workload's data, such as a Matrix Market file for irregular.spmv.",
    ),
]
Results = Annotated[
    Path, typer.Option("--results", metavar="DIR", help="Where records are stored.")
]
Reports = Annotated[
    Path, typer.Option("--reports", metavar="DIR", help="Where the report is written.")
]
Machine = Annotated[
    str | None, typer.Option("--machine", metavar="NAME", help="A label. Default: the host name.")
]
Timeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", min=0.1, help="For each case.")
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue the last run, without its finished cases.")
]
Json = Annotated[bool, typer.Option("--json", help="Print a JSON list.")]

RESULTS, REPORTS = Path("results"), Path("reports")
_PRECISION_NAMES = {"double": "float64", "single": "float32", "f64": "float64", "f32": "float32"}


def words(given: Many) -> list[str]:
    """An option may be repeated, and each use may be a comma-separated list."""
    parts = (part.strip() for each in given or () for part in each.split(","))
    return list(dict.fromkeys(filter(None, parts)))


def precisions(given: Many) -> list[str]:
    return list(dict.fromkeys(_PRECISION_NAMES.get(word, word) for word in words(given)))


def counts(option: str, given: Many) -> list[int]:
    for word in words(given):
        if not word.isdecimal() or int(word) < 1:
            raise UsageError(f"{option} takes positive whole numbers, not `{word}`")
    return list(dict.fromkeys(map(int, words(given))))


def byte_count(option: str, given: str | None) -> int | None:
    """As `dd` reads them: K, M, G and T alone or with iB are powers of 1024, and with B of 1000."""
    if given is None:
        return None
    pattern = r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20}) ?(?:([kmgt])(ib|i|b)?|b)?"
    match = re.fullmatch(pattern, given.strip().lower(), re.ASCII)
    if not match:
        raise UsageError(f"{option} takes one size, as in 4096, 256M, 1.5GiB or 2GB, not `{given}`")
    number, prefix, suffix = Fraction(match[1]), match[2], match[3]
    if not prefix and number.denominator != 1:
        raise UsageError(f"{option} `{given}` is no whole count of bytes: add a unit, as in 1.5GiB")
    count = int(number * (1000 if suffix == "b" else 1024) ** " kmgt".index(prefix or " "))
    if not 1 <= count < 2**63:
        raise UsageError(f"{option} must be at least 1 byte and below 2^63, not `{given}`")
    return count


def duration(option: str, given: str | None) -> float:
    """Seconds. With none given, there is no limit."""
    if given is None:
        return math.inf
    number = r"(\d{1,9}(?:\.\d{1,9})?)"
    pattern = rf"(?:{number} ?h)? ?(?:{number} ?m(?:in)?)? ?(?:{number} ?s)?"
    text = given.strip().lower()
    match = re.fullmatch(pattern, text + "s" * bool(re.fullmatch(number, text)), re.ASCII)
    parts = zip(match.groups() if match else (), (3600, 60, 1), strict=False)
    if not (seconds := sum(float(count or 0) * unit for count, unit in parts)):
        raise UsageError(f"{option} takes seconds, or a time such as 45m or 1h30m, not `{given}`")
    return seconds


def settings(given: Many) -> dict[str, int | float]:
    found: dict[str, int | float] = {}
    for word in words(given):
        name, equals, text = (part.strip() for part in word.partition("="))
        if not equals:
            raise UsageError(f"--set takes NAME=NUMBER, as in n=300,steps=24, not `{word}`")
        if name in found:
            raise UsageError(f"--set gives `{name}` twice")
        found[name] = _number(name, text)
    return found


def _number(name: str, text: str) -> int | float:
    if power := re.fullmatch(r"(\d{1,3})(?:\*\*|\^)(\d{1,2})", text):
        return int(int(power[1]) ** int(power[2]))
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not abs(number) <= 2**53:
        raise UsageError(f"--set needs a number up to 2^53 for `{name}`, not `{text}`")
    return int(number) if number.is_integer() else number
