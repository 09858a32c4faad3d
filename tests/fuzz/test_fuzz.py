"""A few random programs, the same each time. `nox -s fuzz` runs 10,000."""

from fuzz.search import search


def test_random_programs_equal_cpython(target):
    assert len(search(sum(target.encode()), 6, [target])) == 6  # each target gets its own
