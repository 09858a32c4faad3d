"""What a machine's earlier nights say about tonight's cases."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from portamark.records.schema import CUT_OFF, CaseRecord
from portamark.records.store import Store
from portamark.report.history.lines import Line, samples_of
from portamark.report.results import Clock
from portamark.report.selection import grouped

_FIRST_REPORTS_S, _REPORTS_S_A_CASE, _REPORTS_MARGIN = 15.0, 0.1, 1.5
Row = dict[str, Any]  # a case of a stored verdict


class Past:
    """Only nights that gave a verdict count, so what a killed one found is found again."""

    def __init__(self, store: Store, machine: str, scope: str, tonight: str) -> None:
        nights = [v for v in store.verdicts() if v["machine"] == machine and v["run"] != tonight]
        nights.sort(key=lambda verdict: verdict["ended"])
        self._count, self._last = len(nights), nights[-1] if nights else None
        by_run = defaultdict[str, list[CaseRecord]](list)
        for record in store.records(packed=True):
            if isinstance(record, CaseRecord) and record.status == "ok":
                by_run[record.run].append(record)
        self.last_row: dict[str, Row] = {}  # of each case's last night that ran it
        self.last_ok: dict[str, CaseRecord] = {}
        self.unsure_nights = Counter[str]()  # in a row
        self._measured: dict[str, int] = {}
        self._levels = defaultdict[Line, list[list[CaseRecord]]](list)
        for number, verdict in enumerate(nights):
            self._learn(number, verdict["cases"], by_run[verdict["run"]])
        alike = [verdict for verdict in nights if verdict["scope"] == scope]
        names = {row["case"] for row in alike[-1]["cases"]} if alike else set()
        # With other arguments a case may be left out on purpose, so only these can disappear.
        self.expected = {
            n for n in names & self.last_row.keys() if self.last_row[n]["status"] == "ok"
        }
        doubts = ("unsure", "broke", "failing")
        self.doubtful = {name for name, row in self.last_row.items() if row["outcome"] in doubts}

    def _learn(self, night: int, rows: list[Row], records: list[CaseRecord]) -> None:
        for row in rows:
            name = row["case"]
            if row["status"] != "not-run" or row["detail"] == CUT_OFF:
                self._measured[name] = night
            if row["status"] != "not-run":
                self.last_row[name] = row
                self.unsure_nights[name] = (self.unsure_nights[name] + 1) * (
                    row["outcome"] == "unsure"
                )
        outcomes = {(row["device"], row["case"]): row["outcome"] for row in rows}
        for line, own in grouped(records, Line.of).items():
            outcome = outcomes.get((line.device, line.name))
            if outcome in ("slower", "faster"):  # it was reported, and is the new normal
                self._levels[line].clear()
            if outcome != "unsure":
                self._levels[line].append(own)
            self.last_ok[line.name] = own[-1]

    def level(self, line: Line, clock: Clock) -> list[list[CaseRecord]]:
        """Its records on each night since its last step, oldest first."""
        nights = ([r for r in own if samples_of(r, clock)] for own in self._levels.get(line, []))
        return [own for own in nights if own]

    def nights_since(self, name: str) -> int:
        return self._count - self._measured.get(name, -1)

    def reporting_s(self, cases: int) -> float:
        """How long tonight's reports will take, at most."""
        last: float = self._last["reporting_s"] if self._last else 0.0
        return max(_REPORTS_MARGIN * last, _FIRST_REPORTS_S + _REPORTS_S_A_CASE * cases)
