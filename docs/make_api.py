"""Writes api.md from the installed package's docstrings. It needs the "test-adapters" extra."""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")

HEAD = """\
<!-- Made from the docstrings by `python docs/make_api.py`. -->
# API reference

`help()` shows the same text. The examples follow `import numpy as np, pysparsemm as psm`. The [guide](guide.md)
says what counts as an array, and which errors are raised; [C and Cython](c-api.md) has `pysparsemm.capi`.
"""  # noqa: E501

# Those that are named after a module hold all of its names.
SECTIONS = {
    "Sparse matrices": "SparseMatrix spmm sddmm",
    "Dense products": "matmul tensordot",
    "Reductions": "sum prod mean max min",
    "Index operations": "index_select index_add index_copy index_fill",
    "Arrays and devices": "DeviceArray asarray asnumpy devices stream synchronize memory_stats "
    "trim_memory",
    "Threads and the installation": "set_num_threads get_num_threads show_config get_include",
    "pysparsemm.scipy": "",
    "pysparsemm.torch": "",
    "pysparsemm.dask": "",
}


def members_of(kind: type) -> dict[str, Any]:
    return {name: getattr(kind, name) for name in vars(kind) if not name.startswith("_")}


def entries(title: str) -> Iterator[tuple[str, Any]]:
    """Each function, class and method of a section, by the name that the page gives it."""
    module = importlib.import_module("pysparsemm" if SECTIONS[title] else title)
    for name in SECTIONS[title].split() or module.__all__:
        entry = getattr(module, name)
        yield (name if SECTIONS[title] else f"{title}.{name}"), entry
        for key, member in members_of(entry).items() if inspect.isclass(entry) else ():
            if callable(member):
                yield f"{name}.{key}", member


def call_of(name: str, entry: Any) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(entry).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def as_list(fields: str) -> str:
    """From lines of `name : type`, each above an indented description."""
    items = []
    for head, description in re.findall(r"^(\S.*)\n?((?: .*\n?)*)", fields, re.MULTILINE):
        names, _, kind = head.partition(" : ")
        label = f"`{names}`" + (f" ({kind})" if kind else "")
        items.append(f"- {label}. {' '.join(description.split())}".rstrip())
    return "\n".join(items)


def paragraphs(name: str, entry: Any) -> Iterator[str]:
    summary, *rest = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(entry).replace("``", "`"))
    yield f"### {name}"
    if name != "DeviceArray":  # It has no constructor.
        yield f"`{call_of(name, entry)}`"
    yield summary
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        if heading == "Parameters":
            yield as_list(body)
        elif heading == "Returns":
            yield "**Result.** " + " ".join(body.partition("\n")[2].split())
        else:
            yield f"```pycon\n{body}\n```" if heading == "Examples" else body
    if inspect.isclass(entry):
        yield "| Attribute | Meaning |\n| --- | --- |" + "".join(
            f"\n| `{key}` | {' '.join(member.__doc__.replace('``', '`').split())} |"
            for key, member in members_of(entry).items()
            if not callable(member)
        )


def section(title: str) -> str:
    texts = [text for name, entry in entries(title) for text in paragraphs(name, entry)]
    return "\n\n".join([f"\n## {title}", *texts]) + "\n"


def contents() -> str:
    def links(title: str) -> str:
        names = [name for name, _ in entries(title) if name.count(".") != 1]
        return ", ".join(f"[{n.split('.')[-1]}](#{n.replace('.', '').lower()})" for n in names)

    rows = "".join(f"| {title} | {links(title)} |\n" for title in SECTIONS)
    return f"\n| Topic | Names |\n| --- | --- |\n{rows}"


if __name__ == "__main__":
    PAGE.write_text(HEAD + contents() + "".join(map(section, SECTIONS)))
