import csv
import io

import pytest

from made_records import OVERLAPPED, case, ceiling
from portamark.records.export import write_csv

HEADER = (
    "run,commit,machine,device,backend,workload,size,layout,offload,images,threads,precision,"
    "parameters,implementation,tuned,status,reason,time_s,time_min_s,total_s,samples,bytes,flops,"
    "to_device_bytes,to_host_bytes,launches,compile_s,answer,"
    "target,definition,started,dirty,data_bytes,host_copies,"
    "device_memory,traced_s,kernel_s,to_device_s,to_host_s,staging_s,conversion_s,host_s,"
    "overlap_s,trace,decisions,operations,mop_per_s,nodes,oversubscribed,origin,counts_as_best,"
    "as_given,quick\n"
)


def exported(*records):
    stream = io.StringIO(newline="")
    write_csv(iter(records), stream)
    return stream.getvalue()


def row(record):
    (only,) = csv.DictReader(io.StringIO(exported(record), newline=""))
    return only


def test_the_header_is_there_without_cases():
    assert exported() == exported(ceiling()) == HEADER


def test_values_keep_their_form():
    expected = {
        "parameters": "n=300,steps=24",
        "time_s": "0.30000000000000004",
        "time_min_s": "0.1",
        "total_s": "1e-07",
        "samples": "3",
        "bytes": "9007199254740993",
        "flops": "0",
        "threads": "",
        "launches": "",
        "answer": "-1.5",
        "tuned": "false",
    }
    record = case(
        total=1e-7,
        time_samples=[7.0, 0.1, 0.1 + 0.2],
        parameters={"steps": 24, "n": 300},
        bytes=2**53 + 1,
        flops=0,
        threads=None,
        answer=-1.5,
    )
    assert expected.items() <= row(record).items()


def test_the_traced_call_and_the_decisions_have_columns():
    decisions = [
        {"loops": "a, b", "granularity": "fused", "applied": True, "how": "merged"},
        {"loops": "c", "granularity": "fused", "applied": False, "how": "it gathers"},
    ]
    fields = {"breakdown": OVERLAPPED.breakdown(), "decisions": decisions, "device_memory": 4096}
    expected = {
        "device_memory": "4096", "traced_s": "10.0", "kernel_s": "4.0", "to_device_s": "4.0",
        "to_host_s": "3.0", "conversion_s": "0.0", "host_s": "2.0", "overlap_s": "3.0",
        "decisions": "a, b: fused, merged; c: not fused, it gathers",
    }  # fmt: skip
    assert expected.items() <= row(case(**fields)).items()
    assert row(case(**fields, status="wrong"))["kernel_s"] == ""


@pytest.mark.parametrize("status", ["wrong", "failed", "timeout", "unsupported", "not-run"])
def test_only_ok_has_times(status):
    found = row(case(status=status, compile_s=1.0))
    assert {found[name] for name in ("time_s", "time_min_s", "total_s", "compile_s")} == {""}
    assert found["status"] == status


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\tx", " =1+1", "\n=1"])
def test_text_is_never_a_formula(text):
    found = row(case(machine=text, reason=text))
    assert found["machine"] == found["reason"] == "'" + text


def test_awkward_text_stays_in_its_cell():
    assert row(case(reason='a, "b"\nc'))["reason"] == 'a, "b"\nc'
    assert row(case(reason="a\r=b"))["reason"] == "a\n=b"
