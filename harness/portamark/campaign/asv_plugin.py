"""What asv.conf.json loads, so that asv's own commands lose nothing.

Those that measure take the machine's lock and tell the workers what kind of run it is. Those that
read get files derived from the records, and not asv's own, which only hold each commit's last run.
"""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from asv import runner, util
from asv.commands.asv_profiling import Profile
from asv.commands.compare import Compare
from asv.commands.continuous import Continuous
from asv.commands.find import Find
from asv.commands.publish import Publish
from asv.commands.run import Run
from asv.commands.show import Show
from asv.console import log
from asv.repo import get_repo

from portamark.errors import PortamarkError
from portamark.measure.asv_benchmarks import MACHINE, QUICK, RESULTS
from portamark.measure.asv_server import Tethered
from portamark.measure.lock import machine_held
from portamark.measure.provenance import commit_dates, installed_commit
from portamark.records.schema import CaseRecord
from portamark.records.store import Store
from portamark.report.history.asv_files import history_records, write_results
from portamark.report.history.asv_site import write_history
from portamark.report.history.points import points_of

Command = Callable[[Any, Any], Any]  # takes asv's configuration and arguments


def setup() -> None:
    wrappers = {Run: _measure, Continuous: _measure, Find: _measure, Profile: _measure}
    for command, wrapper in (wrappers | {Compare: _read, Show: _read, Publish: _publish}).items():
        command.run_from_conf_args = functools.partial(
            _explained, wrapper, command.run_from_conf_args
        )
    start = runner.ForkServer.__init__
    runner.ForkServer.__init__ = lambda self, env, root: start(self, Tethered(env), root)


def _explained(
    wrapper: Callable[[Command, Any, Any], Any], own: Command, conf: Any, args: Any
) -> Any:
    try:
        return wrapper(own, conf, args)
    except PortamarkError as error:
        raise util.UserError(str(error)) from None


@contextlib.contextmanager
def _scratch_results(conf: Any) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="portamark-") as conf.results_dir:
        yield Path(conf.results_dir)


def _measure(own: Command, conf: Any, args: Any) -> Any:
    def given(option: str) -> Any:
        return getattr(args, option, None)

    if given("machine"):
        os.environ[MACHINE] = args.machine
    if is_quick := given("quick") or isinstance(given("benchmark"), str):  # or under a profiler
        os.environ[QUICK] = "1"
    with machine_held(log.warning), contextlib.ExitStack() as stack:
        # asv would store these as the commit's result, and `--skip-existing` would believe it.
        if is_quick or (given("set_commit_hash") and installed_commit()[1]):
            stack.enter_context(_scratch_results(conf))
        if given("dry_run") or given("skip_save"):
            os.environ[RESULTS] = stack.enter_context(tempfile.TemporaryDirectory())
        return own(conf, args)


def _records() -> list[CaseRecord]:
    store = Store(Path(os.environ.get(RESULTS) or "results"))
    if not (records := history_records(store)):
        raise util.UserError(
            f"{store.folder} has no full run of a commit yet: start with `asv run`"
        )
    return records


def _read(own: Command, conf: Any, args: Any) -> Any:
    records = [record for record in _records() if record.commit]
    with _scratch_results(conf) as folder:
        write_results(points_of(records, commit_dates(), one_a_commit=True), folder, by_commit=True)
        return own(conf, args)


def _publish(own: Command, conf: Any, args: Any) -> None:
    records = _records()
    if args.range:
        commits = set(get_repo(conf).get_hashes_from_range(args.range))
        if not (records := [record for record in records if record.commit in commits]):
            raise util.UserError(f"no commit of `{args.range}` has results")
    log.info(
        f"Wrote {write_history(records, commit_dates(), Path(args.html_dir or conf.html_dir))}"
    )
