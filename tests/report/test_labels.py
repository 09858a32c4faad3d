import pytest

from made_records import CPU, GPU, case
from portamark.report import labels
from portamark.report.selection import Platform


def test_the_machine_is_named_only_where_devices_look_alike():
    records = [case(), case(machine="other"), case(device=GPU)]
    found = [labels.Labels(records).platform(Platform.of(record)) for record in records]
    assert found == [f"{CPU} on bench", f"{CPU} on other", GPU]


def test_variants_on_one_device_have_different_names():
    changes = {"threads": 1, "layout": "soa", "images": 2, "tuned": True, "implementation": "c"}
    records = [case(), *(case(**{name: value}) for name, value in changes.items())]
    assert len({labels.Labels(records).variant(record) for record in records}) == len(records)


@pytest.mark.parametrize(
    ("spell", "value", "text"),
    [
        (labels.number, 85.04, "85.0"),
        (labels.number, 99.96, "100"),
        (labels.number, 33512.3, "33,512"),
        (labels.number, 0.0001234, "0.000123"),
        (labels.percent, 1.234, "123.4%"),
        (labels.percent, 1e-5, "<0.1%"),
        (labels.percent, 0, "0"),
        (labels.seconds, 0.01234, "12.3 ms"),
        (labels.seconds, 2.5e-6, "2.50 µs"),
        (labels.size, 2**29, "537 MB"),
    ],
)
def test_numbers(spell, value, text):
    assert spell(value) == text
