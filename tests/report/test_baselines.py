from made_records import case
from report.reading import report, words


def test_generated_code_is_held_against_each_baseline_on_its_own_target(tmp_path):
    dot = {"workload": "stream.dot"}
    index = report(
        tmp_path,
        case(1.0),
        case(0.1, 0.25, layout="soa"),
        case(0.01, target="opencl:intel"),
        case(2.0, implementation="numba"),
        case(1.0, **dot),
        case(8.0, implementation="numba", **dot),
        case(0.1, implementation="numpy", status="wrong", reason="a[3] is 0"),
    )
    text = words(index)
    times = "\N{MULTIPLICATION SIGN}"
    assert f"plain 4.00{times} over 2 problems, best 8.00{times} over 2 problems" in text
    assert f"2.00 s ~2.00{times} ~8.00{times} cpu, soa" in text
    assert "over 0 problems" in text
    assert "wrong: a[3] is 0" in text


def test_an_import_is_not_counted_as_verified(tmp_path):
    text = words(
        report(tmp_path, case(), case(implementation="OpenMP", origin="babelstream a.log"))
    )
    assert "1 verified, 1 imported and not verified here" in text
    assert text.count("1 of 1 and 1 imported") == 2
