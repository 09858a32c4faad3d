"""asv's own site, published over the history's points in place of a repository's commits."""

from __future__ import annotations

import contextlib
import html
import io
import tempfile
from collections.abc import Mapping, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from unittest import mock

from asv import util
from asv.commands.publish import Publish
from asv.config import Config
from asv.repo import Repo

from portamark.records.schema import CaseRecord
from portamark.report.folder import publish
from portamark.report.history.asv_files import write_results
from portamark.report.history.points import Point, marks_of, points_of

_BRANCH = "history"
_LEAST_STEP = 0.1  # on asv's page of regressions, which knows nothing of the controls
_MOST_MARKS = 6  # at one point


class _Points(Repo):  # type: ignore[misc]
    """The questions that `asv publish` asks of a repository. A change is shown as a tag."""

    dvcs = "portamark"

    def __init__(self, points: Mapping[Point, Sequence[CaseRecord]], project: str) -> None:
        self._points = {point.name: point for point in points}
        self._places = {name: place for place, name in enumerate(self._points)}
        self._marks = marks_of(points)

    @classmethod
    def url_match(cls, url: object) -> bool:
        return False

    def get_tags(self) -> dict[str, str]:
        return {_tag(texts, self._places[p.name]): p.name for p, texts in self._marks.items()}

    def get_revisions(self, names: set[str]) -> dict[str, int]:
        return self._places

    def get_branch_commits(self, branch: str) -> Mapping[str, int]:
        return self._places

    def get_date_from_name(self, name: str) -> int:
        return round(self._points[name].timestamp * 1000)

    def get_range_spec(self, after: str, last: str) -> range:
        return range(self._places[after], self._places[last])

    def get_hashes_from_range(self, spec: range) -> range:
        return spec


def _tag(texts: list[str], place: int) -> str:
    """It ends at its line, so that the newest is not cut off. The place makes it unique."""
    more = [f"and {len(texts) - _MOST_MARKS} more"] * (len(texts) > _MOST_MARKS)
    lines = "<br>".join(map(html.escape, [*texts[:_MOST_MARKS], *more]))
    style = "position:absolute;right:4px;top:0;width:max-content;max-width:32em;text-align:right"
    return f'<span data-place="{place}" style="{style};background:white">{lines}</span>'


def write_history(records: Sequence[CaseRecord], dates: Mapping[str, float], folder: Path) -> Path:
    """`dates` orders the commits. asv would empty `folder` first, so it writes elsewhere."""
    points = points_of(records, dates)
    with tempfile.TemporaryDirectory(prefix="portamark-") as scratch:
        results, site = Path(scratch, "results"), Path(scratch, "site")
        write_results(points, results)
        settings = {
            "project": "portamark",
            "repo": points,
            "dvcs": _Points.dvcs,
            "branches": [_BRANCH],
            "results_dir": str(results),
            "html_dir": str(site),
            "regressions_first_commits": {r"control\.": None},
            "regressions_thresholds": {".*": _LEAST_STEP},
        }
        with (
            # This process may hold devices and threads, which do not survive a fork.
            mock.patch.object(util, "get_multiprocessing_pool", return_value=ThreadPool(1)),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            Publish.run(Config.from_json(settings), pull=False)
        files = (path for path in site.rglob("*") if path.is_file())
        publish({p.relative_to(site).as_posix(): p.read_bytes() for p in files}, folder, ["**/*"])
    return folder / "index.html"
