"""The commands that read records. Each imports what it needs, so that `--help` is quick."""

from typing import Annotated, Literal

import typer

from portamark.cli import options
from portamark.errors import UsageError

Style = Annotated[str, typer.Option(metavar="NAME", help="Of figures: ieee, acm or slides.")]
Columns = Annotated[int, typer.Option(metavar="N", help="The width of figures: 1 or 2 columns.")]


def report(
    results: options.Results = options.RESULTS,
    reports: options.Reports = options.REPORTS,
    platforms: Annotated[
        options.Many,
        typer.Option(
            "--platforms",
            metavar="LIST",
            help="The devices that PP is taken over, by any part of their names. Default: all.",
            show_default=False,
        ),
    ] = None,
    application: Annotated[
        options.Many,
        typer.Option(
            metavar="LIST",
            help="backend, variant (a fixed layout and granularity), best. Default: all.",
            show_default=False,
        ),
    ] = None,
    style: Style = "ieee",
    columns: Columns = 2,
    figures: Annotated[int, typer.Option(metavar="N", help="The most figures to draw.")] = 24,
) -> None:
    """Write the pages, figures and tables for the stored records."""
    from portamark.records.store import Store
    from portamark.report.site import write_report
    from portamark.report.study import Options

    chosen = Options(options.words(platforms), options.words(application), style, columns, figures)
    print(f"Report: {write_report(Store(results), reports, chosen)}")


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A device, machine, run or commit.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another. Above 1, it is the faster.")],
    clock: Annotated[
        Literal["time_s", "total_s"],
        typer.Option(help="With the data resident, or with all copies."),
    ] = "time_s",
    results: options.Results = options.RESULTS,
    reports: options.Reports = options.REPORTS,
    style: Style = "ieee",
    columns: Columns = 2,
) -> None:
    """The speed-up of B over A: two devices, machines, runs or commits.

    Any part of a name will do. Write run:NAME, device:, machine: or commit: where it fits several.
    """
    from portamark.cli.comparing import compare_command

    compare_command(a, b, clock, results, reports, style, columns)


def history(
    results: options.Results = options.RESULTS, reports: options.Reports = options.REPORTS
) -> None:
    """Write asv's history site for the stored records of all machines."""
    from portamark.cli.nights import history_command
    from portamark.records.store import Store

    if not (line := history_command(Store(results), reports)):
        raise UsageError(
            f"{results} has no full run of committed code: quick, dirty and imported results stay "
            "out of the history, and so do those of --set"
        )
    print(line)


def register(app: typer.Typer) -> None:
    app.command()(history)
    app.command()(report)
    app.command()(compare)
