import pytest

from made_records import case
from portamark.report.selection import select


@pytest.mark.parametrize("status", ["ok", "wrong", "failed", "timeout", "unsupported"])
def test_the_newest_record_stands_even_if_it_is_worse(status):
    newest = case(9.0, day=2, status=status)
    selection = select([newest, case(1.0, day=1)])
    assert (selection.records, selection.repeated) == ([newest], 1)


@pytest.mark.parametrize("definition", ["first", "second"])
def test_not_run_hides_no_measurement(definition):
    skipped = case(day=2, status="not-run", definition=definition)
    assert select([case(), skipped]).records == [case()]
    assert select([skipped]).records == [skipped]


def test_only_the_newest_definition_of_a_workload_is_kept():
    dot, changed = case(workload="stream.dot"), case(day=2, definition="second")
    selection = select([case(), case(target="opencl:pocl"), dot, changed])
    assert selection.records == [dot, changed]
    assert (selection.outdated, selection.repeated) == ({"stream.triad": 2}, 0)


@pytest.mark.parametrize(
    "difference",
    [
        {"machine": "other"},
        {"device": "Invented CPU (4 cores)"},
        {"target": "opencl:pocl"},
        {"parameters": {"n": 5}},
        {"precision": "float32"},
        {"layout": "soa"},
        {"offload": "loop"},
        {"threads": None},
        {"images": 2},
        {"tuned": True},
        {"implementation": "numba"},
    ],
    ids=str,
)
def test_different_cases_both_stand(difference):
    assert len(select([case(), case(day=2, **difference)]).records) == 2


def test_the_name_of_a_size_and_the_order_of_parameters_make_no_new_case():
    named = case(parameters={"n": 3, "steps": 2})
    custom = case(day=2, size="custom", parameters={"steps": 2, "n": 3})
    assert select([named, custom]).records == [custom]
