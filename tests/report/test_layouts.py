import pytest

from made_records import GPU, case, laid_out
from portamark.report import labels
from portamark.report.ceilings import Ceilings
from portamark.report.layouts import compare_layouts
from portamark.report.results import derive


def compare(*records):
    return compare_layouts(derive(records, Ceilings([])))


def soa(aos_times, soa_times, **fields):
    (found,) = compare(laid_out("soa", *soa_times, **fields), laid_out("aos", *aos_times, **fields))
    return found.gains[1]


def test_gain_on_each_clock():
    gain = soa((3, 3.5), (1, 7))
    assert gain.ratios == {"time_s": 3, "total_s": 0.5}
    assert (gain.overhead_s, gain.doubtful, gain.other_run) == (6, set(), False)


@pytest.mark.parametrize(
    ("aos", "layout", "fields", "text"),
    [
        ((3, 3.5), (1, 2.6), {}, "5 steps"),  # (1.6 - 0.5) / (2 / 8) = 4.4
        ((0.3,), (0.1, 0.4), {}, "12 steps"),  # 0.3 / 0.025, and not 13 by a rounding error
        ((3,), (1, 6), {"parameters": {"n": 9}}, "3 calls"),  # 5 / 2
        ((3, 4), (1,), {}, "at once"),  # the caller's layout is soa
        ((0.7, 0.8), (0.3, 0.4), {}, "at once"),
        ((1,), (2, 3), {}, "never"),
        ((1, 9), (2,), {}, "never"),
        ((1,), (0.9, 2), {"noise": 0.06}, "saving within noise"),
        ((1,), (1.1, 2), {"noise": 0.06}, "saving within noise"),
        ((3,), (1, 4), {"noise": 0.25}, "12 steps (up to 19 steps)"),  # 3.5 / (1.5 / 8) = 18.7
        ((3,), (1, 4), {"offload": "loop"}, "none: overhead in every loop"),
        ((3,), (1, 4), {"total_samples": []}, "not timed"),
        ((3,), (1, 4), {"time_samples": [1.0]}, "too few samples"),
    ],
)
def test_break_even(aos, layout, fields, text):
    assert soa(aos, layout, **fields).break_even == text


@pytest.mark.parametrize(
    "change",
    [
        {"device": GPU},
        {"machine": "other"},
        {"target": "cuda"},
        {"parameters": {"n": 1000, "steps": 4}},
        {"precision": "float32"},
        {"offload": "loop"},
        {"threads": 1},
        {"images": 2},
        {"implementation": "c"},
        {"tuned": True},
    ],
    ids=str,
)
def test_only_the_layout_may_differ(change):
    (found,) = compare(laid_out("aos", 2, **change), laid_out("soa", 1))
    assert (found.why_none, found.gains[0].ratios) == ("no aos case was recorded", {})


def test_a_wrong_case_gives_no_gain():
    (found,) = compare(laid_out("aos", 2, status="wrong"), laid_out("soa", 1))
    assert (found.why_none, found.best) == ("the aos case has status wrong", {})
    (found,) = compare(laid_out("aos", 2), laid_out("soa", 1, status="wrong"))
    assert (found.gains[1].ratios, found.best) == ({}, {})


def test_the_best_layout_depends_on_the_clock_and_names_its_ties():
    times = {"aos": (2, 2), "soa": (1, 3), "aosoa:8": (1.1, 3)}
    (found,) = compare(*(laid_out(name, *each, noise=0.1) for name, each in times.items()))
    best = {clock: (b.gain.result.record.layout, b.ties) for clock, b in found.best.items()}
    assert best == {"time_s": ("soa", ["aosoa:8"]), "total_s": ("aos", [])}


def test_a_workload_without_layouts_has_no_comparison():
    assert compare(case()) == []


def test_a_negative_overhead_keeps_its_unit():
    assert labels.seconds(soa((3,), (1, 0.998)).overhead_s) == "-2.00 ms"
