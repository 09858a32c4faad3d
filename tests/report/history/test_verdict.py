import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from portamark.records.schema import CUT_OFF
from portamark.report.history.slowdowns import Look
from portamark.report.history.verdict_files import write_verdict
from report.history.nights import Nights, ended, visit


@pytest.fixture
def nights(tmp_path):
    made = Nights(tmp_path / "results")
    assert made.outcomes(visit(1.0)) == ["new"]
    return made


def test_a_slowdown_is_measured_three_times_and_reported_once(nights):
    slow = visit(1.15)
    assert [nights.look(*[slow] * n) for n in (1, 2, 3)] == [Look.SOON, Look.SOON, Look.NO]
    verdict = nights.night(slow, slow, slow)
    assert (verdict.counts, verdict.passed) == ({"slower": 1}, False)
    assert "1.00 s \N{RIGHTWARDS ARROW} 1.15 s (+15%)" in verdict.cases[0].detail
    assert nights.outcomes(slow) == ["steady"]


def test_one_quick_visit_clears_a_suspect(nights):
    assert nights.look(visit(1.3), visit(1.3), visit(1.01)) is Look.NO
    assert nights.outcomes(visit(1.3), visit(1.3), visit(1.01)) == ["steady"]


@pytest.mark.parametrize("machine", [1.095, (1.095, 1.0), (1.0, 1.095)])
def test_a_slower_machine_is_no_regression(nights, machine):
    assert nights.outcomes(*[visit(1.095, machine)] * 3) == ["steady"]


def test_a_neighbour_that_slows_a_case_more_than_the_controls_raises_no_alarm(nights):
    assert nights.outcomes(*[visit(1.55, (1.15, 1.08))] * 3) == ["unsure"]


def test_one_earlier_night_asks_for_more_proof_than_two(nights):
    slow = [visit(1.12, spread=0.06)] * 3
    assert nights.outcomes(*slow, concluded=False) == ["steady"]
    nights.night(visit(1.0))
    assert nights.outcomes(*slow) == ["slower"]


def test_slow_code_shows_on_a_slow_machine(nights):
    assert nights.outcomes(*[visit(1.09 * 1.15, 1.09)] * 3) == ["slower"]


def test_a_busy_machine_leaves_the_question_to_the_next_night(nights):
    assert nights.look(visit(9.0, 2.0)) is Look.LATE
    verdict = nights.night(*[visit(9.0, 2.0)] * 3)
    assert (verdict.counts, verdict.passed) == ({"unsure": 1}, True)
    assert nights.past().doubtful == {"stream.triad cpu"}
    assert nights.outcomes(*[visit(1.2)] * 3) == ["slower"]


def test_a_busy_first_night_raises_no_alarm_later(tmp_path):
    nights = Nights(tmp_path)
    nights.night(visit(1.1, 2.0))
    assert nights.outcomes(visit(1.0)) == ["new"]


def test_a_machine_with_two_speeds_is_held_against_nights_of_the_same(nights):
    for _ in range(5):
        nights.night(visit(0.7, (0.6, 1.0)))
    (found,) = nights.night(*[visit(1.15)] * 3).cases
    assert (found.outcome, found.before_s) == ("slower", 1.0)


def test_a_visit_during_which_the_machine_changed_is_compared_with_nothing(nights):
    changing = visit(1.15, controls={"memory": [0.7] * 3 + [1.3] * 3})
    assert nights.look(changing) is nights.look(visit(0.5, 0.5)) is Look.LATE


def test_the_slower_of_a_cases_two_known_speeds_is_no_news(nights):
    for seconds in (1.1, 1.1, 1.1, 1.0, 1.0, 1.0):
        nights.night(visit(seconds), visit(1.0))
    nights.night(visit(1.1), visit(1.1), visit(1.0))
    assert nights.outcomes(*[visit(1.1)] * 3) == ["steady"]
    assert nights.outcomes(*[visit(1.2)] * 3) == ["slower"]


def test_wide_samples_confirm_nothing(nights):
    assert nights.outcomes(*[visit(1.15, spread=0.12)] * 3) == ["steady"]


def test_the_hosts_controls_do_not_excuse_a_gpu(tmp_path):
    nights = Nights(tmp_path)
    nights.night(visit(1.0, threads=None))
    assert nights.outcomes(*[visit(1.095, 1.095, threads=None)] * 3) == ["slower"]


def test_a_creep_is_found_against_the_first_nights(nights):
    found = [nights.outcomes(*[visit(1.02**k)] * 3)[0] for k in range(1, 13)]
    assert (set(found), found.count("slower")) == ({"steady", "slower"}, 1)


def test_a_gain_is_measured_twice_and_losing_it_is_a_regression(nights):
    assert [nights.look(*[visit(0.7)] * n) for n in (1, 2)] == [Look.SOON, Look.NO]
    assert nights.outcomes(visit(0.7), visit(0.7)) == ["faster"]
    assert nights.outcomes(*[visit(1.0)] * 3) == ["slower"]


@pytest.mark.parametrize("visits", [[visit(5.0, 1.3)] * 3, [visit(5.0, 0.8)], [visit(2.0)] * 2])
def test_a_doubt_never_becomes_the_baseline_unreported(nights, visits):
    found = [nights.outcomes(*visits)[0] for _ in range(4)]
    assert found == ["unsure", "unsure", "slower", "steady"]


def test_a_machine_that_stays_slower_gets_a_new_baseline_without_an_alarm(nights):
    assert [nights.outcomes(visit(1.5, 1.5))[0] for _ in range(2)] == ["new", "steady"]


def test_counts_of_threads_and_untuned_runs_are_cases_of_their_own(nights):
    assert nights.outcomes(visit(2.0, asked=["untuned"]), scope="other") == ["new"]
    assert nights.outcomes(visit(1.0), ended("failed", asked=["1 thread"])) == ["failing", "steady"]


def test_a_case_that_the_budget_cut_off_has_had_its_turn(nights):
    hung = replace(ended("not-run"), reason=CUT_OFF)
    verdict = nights.night(hung, ended("not-run", workload="waits"))
    assert (verdict.passed, verdict.is_news, verdict.headline) == (
        True,
        True,
        "nothing was measured",
    )
    assert [*map(nights.past().nights_since, ("stream.triad cpu", "waits cpu"))] == [1, 3]


def test_a_verdict_of_another_shape_is_left_out(nights):
    nights.store.put_verdict({"run": "odd"})
    with pytest.warns(UserWarning, match="odd.json is not a whole record"):
        assert nights.outcomes(visit(1.0)) == ["steady"]


def test_slower_copies_count_too(tmp_path):
    nights = Nights(tmp_path)
    nights.night(visit(1.0, total_samples=[2.0] * 4))
    (found,) = nights.night(*[visit(1.0, total_samples=[2.5] * 4)] * 3).cases
    assert (found.outcome, found.clock) == ("slower", "total_s")


def test_what_a_killed_night_found_is_found_again(nights):
    assert nights.outcomes(*[visit(1.2)] * 3, concluded=False) == ["slower"]
    assert nights.outcomes(*[visit(1.2)] * 3) == ["slower"]


def test_other_machines_devices_and_sizes_are_never_the_baseline(nights):
    assert nights.outcomes(visit(2.0), machine="other") == ["new"]
    assert nights.outcomes(visit(2.0, device="Another CPU")) == ["new"]
    assert nights.outcomes(visit(2.0, parameters={"n": 5})) == ["new"]


def test_changes_stand_beside_the_step(nights):
    edits = {"versions": {"numba": "0.62.0", "python": "3.11.7"}, "definition": "second"}
    (found,) = nights.night(*[visit(1.2, commit="f" * 40, **edits)] * 3).cases
    assert found.changes == [
        "numba 0.61.0 \N{RIGHTWARDS ARROW} 0.62.0",
        "commits 01234567..ffffffff",
        "stream.triad was edited",
    ]


@pytest.mark.parametrize("status", ["wrong", "failed", "timeout"])
def test_a_case_that_breaks_fails_every_night_until_it_is_mended(nights, status):
    verdicts = [nights.night(each) for each in (ended(status), ended(status), visit(1.0))]
    assert [v.cases[0].outcome for v in verdicts] == ["broke", "failing", "mended"]
    assert [v.passed for v in verdicts] == [False, False, True]
    assert verdicts[0].cases[0].detail == f"{status}: the cause"


@pytest.mark.parametrize("instead", [[], [ended("unsupported")]])
def test_a_case_that_disappears_is_reported_once(nights, instead):
    assert nights.outcomes(ended("not-run")) == ["not-run"]
    assert nights.outcomes(*instead) == ["gone"]
    assert nights.night(*instead).passed


def test_other_arguments_make_nothing_disappear(nights):
    assert nights.outcomes(visit(1.0, workload="other"), scope="narrow") == ["new"]
    assert nights.outcomes(visit(1.0)) == ["steady"]


def test_the_three_files_agree_and_names_stay_text(nights, tmp_path):
    odd = ended("failed", workload="<b>a|b</b>\x07*c*")
    write_verdict(nights.night(*[visit(1.2)] * 3, odd, ended("not-run", layout="soa")), tmp_path)
    fields = json.loads((tmp_path / "verdict.json").read_text())
    assert (fields["passed"], fields["counts"]) == (
        False,
        {"slower": 1, "failing": 1, "not-run": 1},
    )
    (suite,) = ElementTree.parse(tmp_path / "verdict.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "2", "1"]
    assert [[part.tag for part in each] for each in suite] == [
        ["failure"],
        ["failure"],
        ["skipped"],
    ]
    page = MarkdownIt().enable("table").render((tmp_path / "verdict.md").read_text("utf-8"))
    assert "1 regression, 1 failing case" in page
    assert "&lt;b&gt;a|b&lt;/b&gt;" in page
    assert "<em>" not in page
