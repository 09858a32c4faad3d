"""Which targets the tests run on. With CI set, a missing toolchain fails and does not skip."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from portamark.backends.targets import find_target
from portamark.errors import PortamarkError

TARGETS = "cpu,opencl:intel,opencl:pocl,cuda:emulator"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--targets", default=TARGETS, help="the targets of the `target` fixture")


def pytest_configure(config):
    """Compile afresh, unless a cache is named. Workers inherit the folder."""
    if "PORTAMARK_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="portamark-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["PORTAMARK_CACHE_DIR"] = folder.name


@pytest.fixture(autouse=True, scope="session")
def own_lock(tmp_path_factory):
    """Tests neither wait for each other, nor hold up a real run."""
    os.environ["PORTAMARK_LOCK"] = str(tmp_path_factory.mktemp("lock") / "portamark.lock")


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        metafunc.parametrize(
            "target", metafunc.config.getoption("targets").split(","), indirect=True
        )


@pytest.fixture(scope="session")
def require(pytestconfig):
    """`require(is_here, what)` skips the test, or fails it where the toolchain was promised."""

    def check(is_here, what):
        if not is_here:
            promised = os.environ.get("CI") or pytestconfig.getoption("targets") != TARGETS
            (pytest.fail if promised else pytest.skip)(f"missing: {what}")

    return check


@pytest.fixture(scope="session")
def require_target(require):
    def check(name):
        try:
            return find_target(None, name).name
        except PortamarkError as error:
            return require(False, f"{name} ({error})")

    return check


@pytest.fixture
def target(request, require_target):
    """A target's name, for `function.variant(device=target)`."""
    return require_target(request.param)
