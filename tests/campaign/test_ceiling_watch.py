"""A case above the memory ceiling makes the run probe again."""

from dataclasses import replace

from portamark.campaign.run import _CeilingWatch
from portamark.measure.jobs import Job
from portamark.records.schema import CaseRecord, CeilingRecord

PLACE = {"run": "r", "started": "", "machine": "m", "commit": "", "dirty": False, "device": "d"}
PLACE |= {"backend": "cpu", "target": "cpu", "threads": 2, "status": "ok"}
CEILING = CeilingRecord(**PLACE, cache_bytes={"L3": 100}, bytes_per_s={"memory": 50.0})
CASE = CaseRecord(
    **PLACE,
    **{"workload": "w", "definition": "", "size": "large", "parameters": {}},
    **{"precision": "float64", "layout": "source", "offload": "region"},
    time_samples=[1.0],
    data_bytes=1000,
)


def test_only_a_case_in_memory_that_beats_the_ceiling_asks_and_only_once():
    watch, probe = _CeilingWatch(), Job(CEILING)
    assert watch.probe_after(probe, CEILING) is None
    cases = [(49, 1000), (80, 100), (80, 1000), (81, 1000)]
    asked = [watch.probe_after(Job(CASE), replace(CASE, bytes=b, data_bytes=d)) for b, d in cases]
    assert asked == [None, None, probe, None]
