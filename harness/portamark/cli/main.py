"""The `portamark` command. Each command imports what it needs, so that `--help` is quick."""

import io
import signal
import sys
import traceback
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from portamark.cli import options, outside, reporting
from portamark.errors import PortamarkError

if TYPE_CHECKING:
    from portamark.campaign.selection import Selection

FAILED, BAD_USAGE = 1, 2

app = typer.Typer(
    help="Verify, time and compare one directive source on CUDA, OpenCL and the CPU.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _selection(context: typer.Context) -> "Selection":
    from portamark.backends.host import is_one_of_several

    if is_one_of_several():
        raise PortamarkError("start `portamark` once: it starts the images, by --launcher if given")
    from portamark.campaign.selection import Selection

    given = context.params.get
    return Selection(
        backends=options.words(given("backend")),
        devices=options.words(given("device")),
        layouts=options.words(given("layout")),
        offloads=options.words(given("offload")),
        sizes=options.words(given("size")),
        images=options.counts("--images", given("images")),
        threads=options.counts("--threads", given("threads")),
        precisions=options.precisions(given("precision")),
        settings=options.settings(given("settings")),
        input=Path(file) if (file := given("input_file")) else None,
        device_memory=options.byte_count("--device-memory", given("device_memory")),
        launcher=given("launcher"),
        weak=bool(given("weak")),
        baselines=[
            str(Path(word).resolve()) if word.endswith(".py") else word
            for word in options.words(given("baseline"))
        ],
        untuned=bool(given("untuned")),
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"portamark {metadata.version('portamark')}")
        raise typer.Exit


@app.callback()
def common(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


@app.command()
def run(
    context: typer.Context,
    workloads: options.Workloads = None,
    backend: options.Backend = None,
    device: options.Device = None,
    layout: options.Layout = None,
    offload: options.Offload = None,
    size: options.Size = None,
    images: options.Images = None,
    threads: options.Threads = None,
    precision: options.Precision = None,
    settings: options.Set = None,
    input_file: options.Input = None,
    device_memory: options.DeviceMemory = None,
    launcher: options.Launcher = None,
    weak: options.Weak = False,
    baseline: options.Baseline = None,
    untuned: options.Untuned = False,
    results: options.Results = options.RESULTS,
    reports: options.Reports = options.REPORTS,
    machine: options.Machine = None,
    timeout: options.Timeout = 600,
    resume: options.Resume = False,
    trace: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a timeline of each case, which Perfetto opens."),
    ] = None,
) -> None:
    """Verify, time, store and report; with no workload, a quick tour."""
    from portamark.campaign.plans import RUN, Request
    from portamark.cli.running import run_command

    request = Request(RUN, workloads or [], _selection(context), machine)
    if not run_command(request, results, reports, timeout, resume, trace):
        raise typer.Exit(FAILED)


@app.command()
def nightly(
    context: typer.Context,
    workloads: options.Workloads = None,
    budget: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="For the whole command, as in 900, 45m or 1h30m."),
    ] = None,
    every_variant: Annotated[
        bool, typer.Option("--all", help="The cross product, and not one axis at a time.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", min=1, help="The least slowdown to report. Default: 8."),
    ] = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", help="Print nothing unless something is wrong.")
    ] = False,
    resume: options.Resume = False,
    backend: options.Backend = None,
    device: options.Device = None,
    layout: options.Layout = None,
    offload: options.Offload = None,
    size: options.Size = None,
    images: options.Images = None,
    threads: options.Threads = None,
    precision: options.Precision = None,
    settings: options.Set = None,
    device_memory: options.DeviceMemory = None,
    launcher: options.Launcher = None,
    baseline: options.Baseline = None,
    untuned: options.Untuned = False,
    results: options.Results = options.RESULTS,
    reports: options.Reports = options.REPORTS,
    machine: options.Machine = None,
    timeout: options.Timeout = 600,
) -> None:
    """The nightly set on every device, then the history, the reports and a verdict."""
    from portamark.campaign.night import THRESHOLD
    from portamark.campaign.plans import NIGHTLY, Request
    from portamark.cli.nights import nightly_command

    request = Request(NIGHTLY, workloads or [], _selection(context), machine, every_variant)
    seconds, share = (
        options.duration("--budget", budget),
        threshold / 100 if threshold else THRESHOLD,
    )
    if not nightly_command(request, results, reports, timeout, resume, seconds, share, quiet):
        raise typer.Exit(FAILED)


@app.command()
def check(
    context: typer.Context,
    workloads: options.Workloads = None,
    backend: options.Backend = None,
    device: options.Device = None,
    layout: options.Layout = None,
    offload: options.Offload = None,
    size: options.Size = None,
    images: options.Images = None,
    threads: options.Threads = None,
    precision: options.Precision = None,
    settings: options.Set = None,
    input_file: options.Input = None,
    device_memory: options.DeviceMemory = None,
    baseline: options.Baseline = None,
) -> None:
    """Verify every variant at `test` size, CUDA included; no timing."""
    from portamark.cli.checking import check_command

    if not check_command(workloads or [], _selection(context)):
        raise typer.Exit(FAILED)


@app.command()
def tune(
    context: typer.Context,
    workloads: options.Workloads = None,
    budget: Annotated[
        str, typer.Option(metavar="TIME", help="For the search of each case, as in 20 or 2m.")
    ] = "20",
    forget: Annotated[
        bool, typer.Option("--forget", help="Drop the parameters that are kept for these cases.")
    ] = False,
    backend: options.Backend = None,
    device: options.Device = None,
    layout: options.Layout = None,
    offload: options.Offload = None,
    size: options.Size = None,
    threads: options.Threads = None,
    precision: options.Precision = None,
    settings: options.Set = None,
    input_file: options.Input = None,
) -> None:
    """Search the tuning parameters for each device, and keep the best for later runs."""
    from portamark.cli.tuning import tune_command

    seconds = options.duration("--budget", budget)
    if not tune_command(workloads or [], _selection(context), seconds, forget):
        raise typer.Exit(FAILED)


@app.command()
def show(
    context: typer.Context,
    workload: Annotated[
        str, typer.Argument(metavar="WORKLOAD", help="A name, or the path of your own file.")
    ],
    backend: options.Backend = None,
    device: options.Device = None,
    layout: options.Layout = None,
    offload: options.Offload = None,
    size: options.Size = None,
    precision: options.Precision = None,
    settings: options.Set = None,
    input_file: options.Input = None,
    device_memory: options.DeviceMemory = None,
) -> None:
    """A workload's counts and generated code, with the reasons."""
    from portamark.cli.showing import show_command

    if may_stay := options.words(backend) == ["auto"]:
        context.params["backend"] = None
    show_command(workload, _selection(context), may_stay)


@app.command(context_settings={"allow_interspersed_args": False})
def launch(
    program: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A Python file.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Its own.")] = None,
    images: Annotated[int, typer.Option("--images", "-n", min=1, metavar="N")] = 2,
    threads: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For each image. Default: its share.")
    ] = None,
) -> None:
    """Run your own coarray program on several images of this machine."""
    from portamark.coarray.program import launch

    if not launch(program, arguments or [], images, threads):
        raise typer.Exit(FAILED)


@app.command()
def devices(
    as_json: options.Json = False,
    measure: Annotated[
        bool, typer.Option("--measure", help="Measure the costs that `auto` decides by, afresh.")
    ] = False,
) -> None:
    """What can run here, and how to get what is missing."""
    from portamark.cli.listing import print_devices

    print_devices(as_json, measure)


@app.command("list")
def list_workloads(workloads: options.Workloads = None, as_json: options.Json = False) -> None:
    """The workloads, with their sizes."""
    from portamark.cli.listing import print_workloads

    print_workloads(workloads or [], as_json)


reporting.register(app)
outside.register(app)


def _print_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    from portamark.cli import terminal

    terminal.warn(str(message))


def main() -> None:
    warnings.showwarning = _print_warning
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):  # cron's locale may lack a name's letters
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="portamark")
    except (PortamarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_USAGE)
    except Exception:  # Python's own status, 1, would read as a regression
        traceback.print_exc()
        sys.exit(BAD_USAGE)
