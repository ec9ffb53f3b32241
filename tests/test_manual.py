"""The manual is true: its examples run, and the API reference is that of the docstrings."""

import contextlib
import doctest
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import pysparsemm as psm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
OPTIONAL = {"cupy", "dask", "jax", "sklearn", "tensorflow", "torch"}


@contextlib.contextmanager
def optional_libraries():
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] not in OPTIONAL:
            raise
        pytest.skip(f"needs {error.name}")


def case(*values, code, name):
    return pytest.param(*values, id=name, marks=[pytest.mark.gpu] * ('"cuda' in code))


def blocks_of(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def documented():
    yield "pysparsemm", psm
    for title in API["SECTIONS"]:
        with contextlib.suppress(ModuleNotFoundError):
            yield from API["entries"](title)


def examples_of(entry):
    return doctest.DocTestParser().get_examples(inspect.getdoc(entry))


@pytest.mark.parametrize(
    "entry",
    [
        case(entry, code="".join(example.source for example in examples_of(entry)), name=name)
        for name, entry in documented()
    ],
)
@pytest.mark.usefixtures("set_threads")
def test_docstring(entry):
    examples = examples_of(entry)
    assert examples
    test = doctest.DocTest(examples, {"np": np, "psm": psm}, entry.__name__, None, 0, None)
    for library in OPTIONAL & set(re.findall(r"import (\w+)", entry.__doc__)):
        pytest.importorskip(library)
    assert doctest.DocTestRunner(False, optionflags=doctest.ELLIPSIS).run(test).failed == 0


def test_the_reference_has_every_name():
    assert {*" ".join(API["SECTIONS"].values()).split(), "__version__"} == set(psm.__all__)


@pytest.mark.parametrize("title", API["SECTIONS"])
def test_the_reference_is_current(title):
    with optional_libraries():
        is_current = API["section"](title) in API["PAGE"].read_text()
    assert is_current, "run python docs/make_api.py"


def page_cases():
    """A block with an import stands alone. Any other continues its page."""
    for page in PAGES:
        blocks = blocks_of(page.read_text()) if page.name != "moving.md" else []
        for number, block in enumerate(blocks):
            code = "".join(blocks[: number + 1]) if "import" not in block else block
            yield case(code, code=code, name=f"{page.stem}-{number}")


@pytest.mark.parametrize("code", list(page_cases()))
def test_code_block(code):
    with optional_libraries():
        exec(code, {})


def as_numpy(value):
    for method in ("toarray", "to_dense"):
        value = getattr(value, method, lambda value=value: value)()
    return psm.asnumpy(value)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@pytest.mark.parametrize(
    "section",
    (ROOT / "docs" / "moving.md").read_text().split("\n## ")[1:],
    ids=lambda section: section.split()[0],
)
def test_calls_of_other_libraries(section):
    rows = re.findall(r"^\| `(.*)` \| `(.*)` \|$", section, re.MULTILINE)
    assert len(rows) == section.count("\n|") - 2
    for theirs, ours in rows:
        names = {}
        with optional_libraries():
            exec(*blocks_of(section), names)
        expected = as_numpy(eval(theirs, names)).copy()
        np.testing.assert_allclose(as_numpy(eval(ours, names)), expected, atol=1e-5, err_msg=ours)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
