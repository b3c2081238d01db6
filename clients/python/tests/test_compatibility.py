"""Holds the client's public names to their list in `compatibility/`, which may only grow."""

import inspect
import os
from pathlib import Path

import lathe

LIST = Path(__file__).parents[3] / "compatibility/python.txt"


def public_names():
    for name in lathe.__all__:
        owner = getattr(lathe, name)
        yield f"{name}({owner.__base__.__name__})"
        for method, function in inspect.getmembers(owner, inspect.isfunction):
            if method.startswith("_") and method != "__init__":
                continue
            yield f"{name}.{method}"
            for place, it in enumerate(inspect.signature(function).parameters.values()):
                if place > 0:
                    where = "by keyword" if it.kind == it.KEYWORD_ONLY else f"in place {place}"
                    yield f"{name}.{method} takes {it.name} {where}"


def test_public_names_stay():
    found, listed = set(public_names()), set(LIST.read_text().splitlines() if LIST.exists() else [])
    gone, new = sorted(listed - found), sorted(found - listed)
    assert not gone, f"this breaks what compatibility/python.txt promises: {gone}"
    if "RENEW_GUARDS" in os.environ:
        LIST.write_text("".join(f"{line}\n" for line in sorted(found)))
    else:
        assert not new, f"run `make guards`, which adds these to compatibility/python.txt: {new}"
