from dataclasses import replace

from measure.samples import write
from portamark.backends.targets import find_target
from portamark.campaign.nightly_set import Rank, nightly_cases
from portamark.campaign.selection import Selection
from portamark.measure.catalogue import installed, select

CPU = find_target("cpu")
TARGETS = [CPU, *(replace(CPU, name=f"opencl:{name}") for name in ("one", "two"))]


def nightly(entry, targets=TARGETS, crossed=False, **selected):
    return list(nightly_cases(entry, Selection(**selected), targets, crossed))


def test_the_set_is_bounded_and_has_every_default_on_every_target():
    sets = [nightly(entry) for entry in installed()]
    assert sum(map(len, sets)) <= 500
    for own in sets:
        defaults = [each for each in own if each.rank <= Rank.OTHER_TARGET]
        assert [each.target for each in defaults] == TARGETS
        assert {(each.case.size, each.case.offload) for each in defaults} == {("large", "region")}


def test_one_axis_varies_at_a_time():
    found = {
        (each.target.name, each.case.precision, each.case.layout, each.case.offload)
        for each in nightly(select(["layout.lbm"])[0])
    }
    layouts = {
        (t.name, "float32", name, "region") for t in TARGETS for name in ("aos", "soa", "aosoa")
    }
    others = {("cpu", "float32", "aos", name) for name in ("fused", "auto")}
    assert found == layouts | others | {("cpu", "float64", "aos", "region")}


def test_each_device_gets_the_variations():
    gpu = replace(CPU, name="cuda:0", device="A GPU", is_gpu=True)
    found = nightly(select(["stencil.heat3d"])[0], targets=[CPU, gpu])
    assert {each.case.offload for each in found if each.target == gpu} >= {"streamed", "fused"}


def test_all_is_the_cross_product_and_finds_undeclared_layouts():
    assert len(nightly(select(["stencil.himeno"])[0], crossed=True)) == 3 * 4 * 6


def test_inputs_that_crash_do_not_end_the_planning(tmp_path):
    (entry,) = select([str(write(tmp_path, first="os.kill(os.getpid(), signal.SIGKILL)"))])
    assert len(nightly(entry, crossed=True)) == 3 * 2 * 6


def test_a_size_that_a_workload_lacks_leaves_it_out():
    assert nightly(select(["stream.dot"])[0], sizes=["A"]) == []
