"""A user's own baselines, and tuning, from the command line to the records."""

import pytest

from cli.command import portamark
from portamark.backends.targets import find_target
from portamark.campaign.run import plan
from portamark.campaign.selection import Selection
from portamark.campaign.tuning import forget
from portamark.errors import UsageError
from portamark.measure.baselines.declared import chosen_baselines
from portamark.measure.cases import measure
from portamark.measure.catalogue import Entry
from portamark.measure.provenance import Run
from portamark.profiles.tuned import keep_tuned
from portamark.records.store import Store

WORKLOAD = """
import numpy as np
import portamark as pm

@pm.offload
def grow(out, a):
    # pragma acc parallel loop collapse(2)
    for j in range(a.shape[0]):
        for i in range(a.shape[1]):
            a[j, i] += 1
            out[j, i] = 2 * a[j, i]
    return out

def inputs(rng, dtype, n):
    return np.zeros((3, n), dtype), rng.random((3, n), dtype)

workload = pm.Workload(grow, inputs, sizes={"test": {"n": 11}, "small": {"n": 101}})
"""
BASELINES = '''
import numpy as np
import portamark as pm

@pm.baseline("arrays")
def right(out, a):
    a += 1
    return np.multiply(a, 2, out=out)

@pm.baseline("lazy")
def skips_a_row(out, a):
    a += 1
    out[:-1] = 2 * a[:-1]
    return out

KERNEL = """
$kernel grow($global real *out, $global real *a) { out[$group_x] = 2 * (a[$group_x] += 1); }
"""

@pm.baseline("kernel", on="opencl")
def by_hand(device, out, a):
    device.launch(device.spelt(KERNEL, a.dtype), "grow", [a.size], [1], out, a)
    return out
'''


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "grow.py").write_text(WORKLOAD)
    (tmp_path / "_baselines").mkdir()
    return tmp_path


def test_baselines_are_verified_timed_and_stored_with_their_text(folder, require_target):
    target = require_target("opencl:pocl")
    definition = Entry("grow", folder / "grow.py").definition
    (folder / "_baselines/grow.py").write_text(BASELINES)
    arguments = "run", "grow.py", "--backend", "cpu,opencl", "--baseline", "all"
    status, out, _ = portamark(folder, *arguments)
    store = Store(folder / "results")
    found = {(r.implementation, r.target): r for r in store.records()}
    assert status == 1
    assert {record.definition for record in found.values()} == {definition}
    assert [key for key, record in found.items() if record.status != "ok"] == [("lazy", "cpu")]
    assert "out[2, 0] is still poison" in found["lazy", "cpu"].reason
    assert store.text(found["arrays", "cpu"].code) == store.text(found["lazy", "cpu"].code)
    assert store.text(found["arrays", "cpu"].code) == BASELINES
    assert "prange" in store.text(found["numba", "cpu"].code)
    kernel, size = found["kernel", target], 3 * 101 * 8
    assert (kernel.launches, kernel.to_device_bytes, kernel.to_host_bytes) == (1, size, 2 * size)
    assert kernel.time_samples != kernel.total_samples
    assert "numba" in out
    assert "arrays (cpu baseline)" in (folder / "reports/index.html").read_text()


@pytest.mark.parametrize(
    ("text", "wanted", "message"),
    [
        (BASELINES, "array", "unknown baseline `array`.*arrays"),
        (BASELINES, "none.py", "there is no file"),
        ("x = 1", "all", "declares no baseline"),
        (BASELINES.replace('"lazy"', '"arrays"'), "all", "`arrays` twice"),
        (BASELINES.replace('"lazy"', '"generated"'), "all", "`generated` is taken"),
        (BASELINES.replace('("lazy")', ""), "all", "a name of one word"),
        (BASELINES.replace('"opencl"', '"gpu"'), "all", "unknown place `gpu`"),
    ],
    ids=lambda value: value[:12] * (len(value) < 50),
)
def test_a_mistake_is_named(folder, text, wanted, message):
    (folder / "_baselines/grow.py").write_text(text)
    with pytest.raises(UsageError, match=message):
        chosen_baselines([Entry("grow", folder / "grow.py")], [wanted])


def test_a_later_run_uses_what_was_tuned_and_says_so(folder):
    entries, cpu = [Entry("grow", folder / "grow.py")], find_target("cpu")
    (case,), store = Selection().cases(entries), Store(folder / "results")

    def planned(**choices):
        jobs = plan(Run.begin(None, quick=True), entries, Selection(**choices), [cpu], store)
        return [job for job in jobs if job.path]

    status, out, _ = portamark(folder, "tune", "grow.py", "--backend", "cpu", "--budget", "1")
    assert (status, "tried" in out) == (0, True)
    both = planned(precisions=["float64", "float32"])
    assert [job.blank.tuned for job in (*both, *planned(untuned=True))] == [True, False, False]
    keep_tuned(cpu, case.subject, {"vector": 16})
    tuned, plain = (measure(*entries, planned(untuned=u)[0].blank, store) for u in (False, True))
    assert (tuned.status, tuned.tuning, plain.tuning) == ("ok", {"vector": 16}, {})
    assert tuned.code != plain.code
    assert forget(case, cpu)
    assert not planned()[0].blank.tuned
