"""A run while it goes: a bar in a notebook or on a terminal, and its lines anywhere."""

import html
import sys
from typing import Any


class Progress:
    """Draws on standard error."""

    def __init__(self) -> None:
        self._has_bar = sys.stderr.isatty()

    def line(self, text: str) -> None:
        self.close()
        print(text, file=sys.stderr)

    def bar(self, label: str, done: int, total: int | None) -> None:
        if self._has_bar:
            filled = 24 * done // total if total else 0
            count = f" {'━' * filled:─<24} {done:,}/{total:,}" if total else ""
            print(f"\r\x1b[K{label}{count}", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._has_bar:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


class NotebookProgress(Progress):
    """Redraws one output of the cell, which takes no widget."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._bar = ""
        self._handle: Any = None

    def line(self, text: str) -> None:
        self._lines.append(text)
        self._draw()

    def bar(self, label: str, done: int, total: int | None) -> None:
        ends, count = (
            (f' max="{total}" value="{done}"', f"{done:,} of {total:,}") if total else ("", "")
        )
        self._bar = f"<progress{ends}></progress> {html.escape(label)} {count}"
        self._draw()

    def close(self) -> None:
        if self._bar:
            self._bar = ""
            self._draw()

    def _draw(self) -> None:
        lines = "\n".join(self._lines)
        forms = {"text/plain": lines, "text/html": f"<pre>{html.escape(lines)}</pre>{self._bar}"}
        if self._handle:
            self._handle.update(forms, raw=True)
        else:
            self._handle = sys.modules["IPython.display"].display(forms, raw=True, display_id=True)


def start() -> Progress:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return NotebookProgress() if hasattr(shell, "kernel") else Progress()
