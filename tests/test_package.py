"""The installed package as a whole: imports, files, metadata and processes."""

import importlib.metadata
import importlib.util
import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pysparsemm as psm
from processes import linux_only, run

FOLDER = Path(psm.get_include()).parent
FUNCTIONS = [name for name in psm.__all__ if name != "__version__"]


def test_metadata() -> None:
    assert psm.__version__ == importlib.metadata.version("pysparsemm")
    requirements = importlib.metadata.requires("pysparsemm") or []
    assert [line for line in requirements if "extra ==" not in line] == ["numpy>=2.6"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_documented(name: str) -> None:
    member = getattr(psm, name)
    assert inspect.getdoc(member)
    assert member is psm.DeviceArray or inspect.signature(member) is not None


def test_ships_what_other_builds_need() -> None:
    assert "psm_spmm(" in Path(psm.get_include(), "psm.h").read_text()
    for name in ("capi.pxd", "py.typed"):
        assert Path(psm.__file__).with_name(name).is_file()


def test_show_config(capsys: pytest.CaptureFixture[str]) -> None:
    psm.show_config()
    shown = capsys.readouterr().out
    assert psm.__version__ in shown
    assert ", ".join(psm.devices()) in shown


def test_needs_only_numpy() -> None:
    added = run("""
        import sys, numpy
        before = set(sys.modules)
        import pysparsemm as psm
        psm.SparseMatrix([[1.0]]) @ [2.0]
        print(*{name.partition(".")[0] for name in set(sys.modules) - before})
    """)
    packages = {name for name in added.split() if "cython" not in name}
    assert packages - sys.stdlib_module_names == {"pysparsemm"}


@pytest.mark.parametrize(
    ("library", "use"),
    [
        *(
            (name, f"import pysparsemm.{name}")
            for name in ("dask", "scipy", "threadpoolctl", "torch")
        ),
        ("scipy", "psm.SparseMatrix([[1]]).to_scipy()"),
    ],
)
def test_a_missing_library_names_its_extra(library: str, use: str) -> None:
    message = run(f"""
        import sys, pysparsemm as psm
        sys.modules["{library}"] = None
        try:
            {use}
        except ImportError as error:
            print(error)
    """)
    assert message.endswith(f"pysparsemm[{library}]")
    assert library in importlib.metadata.metadata("pysparsemm").get_all("Provides-Extra", [])


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_bfloat16_without_ml_dtypes_names_its_extra(tmp_path: Path) -> None:
    (tmp_path / "ml_dtypes.py").write_text("raise ModuleNotFoundError")
    message = run(f"""
        import sys, torch, pysparsemm as psm
        sys.path.insert(0, {str(tmp_path)!r})
        try:
            psm.asnumpy(torch.ones(1, dtype=torch.bfloat16))
        except ImportError as error:
            print(error)
    """)
    assert message.endswith("pysparsemm[ml-dtypes]")


@linux_only
def test_import_starts_no_thread_and_loads_no_driver() -> None:
    facts = run("""
        import os, numpy
        before = len(os.listdir("/proc/self/task"))
        import pysparsemm
        print(len(os.listdir("/proc/self/task")) - before)
        print("libcuda" in open("/proc/self/maps").read())
    """)
    assert facts.split() == ["0", "False"]


@linux_only
@pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")
def test_modules_export_only_their_entry_points() -> None:
    modules = list(FOLDER.glob("*.abi3.so"))
    assert modules
    for module in modules:
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", module], text=True)
        names = {line.split()[-1] for line in symbols.splitlines()} - {"_init", "_fini"}
        assert names == {f"PyInit_{module.name.partition('.')[0]}"}


def test_the_source_folder_explains_itself(tmp_path: Path) -> None:
    (tmp_path / "pysparsemm").mkdir()
    shutil.copy(psm.__file__, tmp_path / "pysparsemm")
    command = [sys.executable, "-S", "-c", "import pysparsemm"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "holds the source of pysparsemm, not a build" in result.stderr


def test_works_with_the_gpus_hidden() -> None:
    code = """
        import pysparsemm as psm
        a = psm.SparseMatrix([[2]])
        try:
            a.to_device("cuda")
        except RuntimeError:
            print(psm.devices(), a @ [3])
    """
    assert run(code, CUDA_VISIBLE_DEVICES="") == "['cpu'] [6]"


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (-1, ValueError), (2**40, ValueError), (2.0, TypeError)]
)
def test_refuses_a_bad_thread_count(n: int, error: type[Exception]) -> None:
    before = psm.get_num_threads()
    with pytest.raises(error, match=r"^set_num_threads: "):
        psm.set_num_threads(n)
    assert psm.get_num_threads() == before


@pytest.mark.gpu
def test_a_child_forked_after_cuda_keeps_the_cpu() -> None:
    code = """
        import os, sys
        import pysparsemm as psm
        a = psm.SparseMatrix([[2.0]])
        on_gpu, b = a.to_device("cuda"), psm.asarray([3.0], device="cuda")
        if os.fork() == 0:
            try:
                on_gpu @ b
            except RuntimeError as error:
                print("fork" in str(error), psm.devices(), a @ [3.0])
            sys.exit()  # This frees the parent's GPU objects too.
        print(os.wait()[1], psm.asnumpy(on_gpu @ b))
    """
    assert run(code).splitlines() == ["True ['cpu'] [6.]", "0 [6.]"]
