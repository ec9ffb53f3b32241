"""Options, and the fixtures that run a test on every device present."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import pysparsemm as psm
from place import Place

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=5000
)
settings.load_profile("quick")

GPUS = psm.devices()[1:]


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if there is no GPU")
    parser.addoption("--large", action="store_true", help="also test sizes past 2^31")
    parser.addoption("--cases", type=int, default=2000, help="of the differential test, per place")
    parser.addoption("--seed", type=int, default=0, help="of the differential test's first case")
    parser.addoption("--shard", default="0/1", help="I/N runs every Nth test, from number I on")
    parser.addoption(
        "--matrices",
        default=os.environ.get("PYSPARSEMM_MATRICES"),
        help="a folder of .npz or .mtx matrices to test with; also PYSPARSEMM_MATRICES",
    )


def pytest_configure(config):
    for line in [
        "gpu: runs on a GPU",
        "resident: its operands are already on the GPU",
        "staged: its operands are copied to the GPU by the call",
        "kernels: reaches every tuned kernel, so sanitizers and emulators should run it",
        "native_heap: counts, limits or forks memory and threads, which sanitizers change",
        "large: needs --large, and up to 60 GB of memory",
    ]:
        config.addinivalue_line("markers", line)
    if config.getoption("require_gpu") and not GPUS:
        raise pytest.UsageError("--require-gpu was given, but pysparsemm finds no GPU")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """For several processes where pytest-xdist cannot start them, as under compute-sanitizer."""
    first, step = map(int, config.getoption("shard").split("/"))
    items[:] = items[first::step]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not GPUS:
        pytest.skip("needs a GPU")
    if item.get_closest_marker("large") and not item.config.getoption("large"):
        pytest.skip("needs --large")


def pytest_generate_tests(metafunc):
    if "matrix_file" in metafunc.fixturenames:
        folder = metafunc.config.getoption("matrices")
        paths = sorted(Path(folder).iterdir()) if folder else []
        files = [path for path in paths if path.suffix in (".npz", ".mtx")]
        metafunc.parametrize("matrix_file", files, ids=[path.stem for path in files])


@pytest.fixture(params=["cpu", *(pytest.param(gpu, marks=pytest.mark.gpu) for gpu in GPUS)])
def device(request):
    return request.param


@pytest.fixture(params=[pytest.param(gpu, marks=pytest.mark.gpu) for gpu in GPUS or ["cuda:0"]])
def gpu(request):
    return request.param


@pytest.fixture(
    params=[
        Place("cpu"),
        *(pytest.param(Place(gpu), marks=[pytest.mark.gpu, pytest.mark.staged]) for gpu in GPUS),
        *(
            pytest.param(Place(gpu, resident=True), marks=[pytest.mark.gpu, pytest.mark.resident])
            for gpu in GPUS
        ),
    ],
    ids=str,
)
def place(request):
    """Every device, and each GPU both with host operands and with operands already on it."""
    return request.param


@pytest.fixture
def set_threads():
    before = psm.get_num_threads()
    yield psm.set_num_threads
    psm.set_num_threads(before)


@pytest.fixture
def torch(request):
    module = pytest.importorskip("torch")
    if request.node.get_closest_marker("gpu") and not module.cuda.is_available():
        pytest.skip("needs PyTorch built for CUDA")
    return module
