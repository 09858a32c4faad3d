import json
import shutil

import pytest

from made_records import case, ceiling, stored
from portamark.errors import UsageError
from portamark.records.schema import SCHEMA_VERSION
from portamark.records.store import DamagedRecordWarning, Store


def run_file(store):
    return store.folder / "runs" / "run-01.jsonl"


def test_records_come_back_whole_and_oldest_first(tmp_path):
    newer, older, probes = case(0.1 + 0.2, day=3, run="a"), case(reason="é\n\u2028"), ceiling(day=2)
    store = stored(tmp_path, newer, older, probes)
    assert store.records() == [older, probes, newer]
    assert store.records("a") == [newer]
    assert store.records("no-such-run") == []


def test_a_missing_folder_has_no_records(tmp_path):
    assert Store(tmp_path / "absent").records() == []


def test_a_torn_last_line_costs_only_its_own_record(tmp_path):
    store = stored(tmp_path, case(1.0), case(2.0))
    run_file(store).write_bytes(run_file(store).read_bytes()[:-40])
    with pytest.warns(DamagedRecordWarning, match=r"run-01\.jsonl:2"):
        assert store.records() == [case(1.0)]
    store.append(case(3.0))
    with pytest.warns(DamagedRecordWarning):
        assert store.records() == [case(1.0), case(3.0)]


def test_a_newer_schema_asks_for_an_upgrade(tmp_path):
    store = stored(tmp_path, case())
    fields = json.loads(run_file(store).read_text()) | {"schema": SCHEMA_VERSION + 1, "new": 1}
    run_file(store).write_text(json.dumps(fields))
    with pytest.raises(UsageError, match="upgrade Portamark"):
        store.records()


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    store = stored(tmp_path, case(1.0), case(2.0))
    content = run_file(store).read_bytes().replace(b"\n", b"\r\n")
    run_file(store).write_bytes(b"\xef\xbb\xbf" + content + b"\r\n")
    assert store.records() == [case(1.0), case(2.0)]


def test_a_copied_file_counts_once(tmp_path):
    store = stored(tmp_path, case(), ceiling())
    shutil.copy(run_file(store), run_file(store).with_name("run-01 (copy).jsonl"))
    assert store.records() == [case(), ceiling()]


def test_texts_are_found_by_hash_and_by_nothing_else(tmp_path):
    store = Store(tmp_path)
    digest = store.put_text("a = 'é'\n")
    (tmp_path / "notes.txt").write_text("not a stored text")
    assert store.put_text("a = 'é'\n") == digest
    assert store.text(digest) == "a = 'é'\n"
    assert [store.text(name) for name in ("", "0" * 20, "../notes")] == [None, None, None]
