"""Holds the client's public names to their list in `compatibility/`, which may only grow."""

import inspect
import os
import re
from pathlib import Path

import lathe

LIST = Path(__file__).parents[3] / "tests/compatibility/python.txt"


def public_names():
    for name in lathe.__all__:
        owner = getattr(lathe, name)
        if inspect.isfunction(owner):
            yield f"{name} takes {', '.join(inspect.signature(owner).parameters)}"
            continue
        yield f"{name}({owner.__base__.__name__})"
        for method, function in inspect.getmembers(owner, inspect.isfunction):
            if method.startswith("_") and method != "__init__":
                continue
            yield f"{name}.{method}"
            parameters = inspect.signature(function).parameters.values()
            yield f"{name}.{method} requires {sum(it.default is it.empty for it in parameters) - 1}"
            for place, it in enumerate(parameters):
                if place > 0:
                    where = "by keyword" if it.kind == it.KEYWORD_ONLY else f"in place {place}"
                    yield f"{name}.{method} takes {it.name} {where}"
        for attribute in re.findall(r"self\.([a-z]\w*)(?::.*)? = ", inspect.getsource(owner)):
            yield f"{name}.{attribute}"
    for bridge in Path(lathe.__file__).with_name("bridges").glob("*.py"):
        for option in re.findall(r'add_argument\(\s*"(--[\w-]+)"', bridge.read_text()):
            yield f"lathe.bridges.{bridge.stem} {option}"


def test_public_names_stay():
    found, listed = set(public_names()), set(LIST.read_text().splitlines() if LIST.exists() else [])
    gone, new = sorted(listed - found), sorted(found - listed)
    assert not gone, f"this breaks what tests/compatibility/python.txt promises: {gone}"
    if "RENEW_GUARDS" in os.environ:
        LIST.write_text("".join(f"{line}\n" for line in sorted(found)))
    else:
        assert not new, (
            f"run `make guards`, which adds these to tests/compatibility/python.txt: {new}"
        )
