"""A line for each finished job, and a bar below them."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from portamark.campaign.selection import Targets
from portamark.cli import terminal
from portamark.cli.summary import label, varied
from portamark.errors import PortamarkError, is_full_disk
from portamark.measure.jobs import Job
from portamark.records.schema import MEMORY, CaseRecord, Record
from portamark.report.history.lines import case_name


def print_targets(targets: Targets) -> None:
    terminal.print_missing(targets.missing)
    for device in dict.fromkeys(target.device for target in targets.found):
        names = ", ".join(target.name for target in targets.found if target.device == device)
        terminal.console(stderr=True).print(f"{device}: {names}", style="bold")


@contextlib.contextmanager
def resumable(results: Path) -> Iterator[None]:
    """Says what is left of a run that cannot go on."""
    kept = f"The finished cases are stored in {results}, and --resume continues the run"
    try:
        yield
    except KeyboardInterrupt:
        terminal.say(f"Stopped. {kept}.")
        raise
    except (OSError, PortamarkError) as error:
        if not any(each and is_full_disk(each) for each in (error, error.__cause__)):
            raise
        file = getattr(error.__cause__ or error, "filename", None)
        place = f" at {Path(file).parent}" if file else ""
        raise PortamarkError(f"the disk is full{place}. {kept} once there is room.") from None


def follow(
    waiting: list[Job], finished: Generator[Record, None, None], brief: bool = False
) -> None:
    """`finished` works `waiting` off, which may grow. `brief` names only what is not usual."""
    console = terminal.console(stderr=True)
    axes = varied([job.blank for job in waiting])

    def named(record: Record) -> str:
        return (
            case_name(record) if brief and isinstance(record, CaseRecord) else label(record, axes)
        )

    columns = (
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    # Drawn only between cases: a refresh thread would take a core from the one being timed.
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        auto_refresh=False,
        disable=not console.is_terminal,
    )

    def show_next(done: int) -> None:
        name = named(waiting[0].blank) if waiting else ""
        bar.update(task, description=name, completed=done, total=done + len(waiting), refresh=True)

    with bar, contextlib.closing(finished):
        task = bar.add_task("")
        show_next(0)
        for done, record in enumerate(finished, start=1):
            total = done + len(waiting)
            count = f"[{done:{len(str(total))}}/{total}] "
            status = terminal.status(record.status)
            console.print(Text.assemble(count, named(record), "  ", status, _outcome(record, axes)))
            show_next(done)


def _outcome(record: Record, axes: Sequence[str]) -> str:
    if record.status != "ok":
        return f": {record.reason}"
    if isinstance(record, CaseRecord):
        if "offload" in axes or record.time_s is None:  # time_s must not compare granularities
            return f"  total_s {terminal.duration(record.total_s)}"
        return f"  {terminal.duration(record.time_s)}"
    peaks = "".join(
        f", {rate / 1e9:.0f} GFLOP/s {name}" for name, rate in record.flops_per_s.items()
    )
    return f"  {record.bytes_per_s[MEMORY] / 1e9:.0f} GB/s{peaks}"
