"""What a call returns: the command line's JSON as attributes, and what can be done with a run."""

import html
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lathe import _rows
from lathe._command import Output, Workspace, as_file, scratch_folder, settings
from lathe.errors import BudgetSpent, InvalidRequest, LatheError, RunFailed, RunStopped

if TYPE_CHECKING:
    from pandas import DataFrame

CELL_COLUMNS = ["split", "repetition", "expected", "decision", "grade", "score", "cause", "reply"]


class Record:
    """A JSON object. Its members are attributes, and also items for names that cannot be."""

    def __init__(self, members: dict[str, Any]) -> None:
        self._members = members

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._members:
            raise AttributeError(
                f"{type(self).__name__} has no {name!r}; `to_dict()` gives all it has"
            )
        return self[name]

    def __getitem__(self, name: str) -> Any:
        return _wrapped(self._members[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._members]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({json.dumps(self._members, indent=2, ensure_ascii=False)})"

    def to_dict(self) -> dict[str, Any]:
        return self._members


def _wrapped(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_wrapped, value))
    return Record(value) if isinstance(value, dict) else value


class Result(Record):
    """A run, as `lathe show --json` prints it. A notebook shows its report."""

    def __init__(self, members: dict[str, Any], workspace: Workspace) -> None:
        super().__init__(members)
        self._workspace = workspace

    def __repr__(self) -> str:
        test = self._members.get("test") or {}
        return f"<Result {self.id[:8]} of {self.name!r}: {test.get('verdict', self.state)}>"

    def _repr_html_(self) -> str:
        page = html.escape(self.report())
        # In a frame of no origin, its style stays off the notebook and its script out of it.
        return (
            f'<iframe sandbox="allow-scripts" title="The report" srcdoc="{page}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """The report's HTML, which is also written to any `path`."""
        with scratch_folder() as scratch:
            out = Path(path).absolute() if path else scratch / "report.html"
            self._workspace.run("report", self.id, "--out", out)
            return out.read_text(encoding="utf-8")

    def to_pandas(self) -> "DataFrame":
        """A row for each cell of the result: the dataset's columns, and then how it fared."""
        import pandas

        return pandas.DataFrame(list(map(_flat, self._cells())))

    def _cells(self) -> Iterator[dict[str, Any]]:
        lines = self._workspace.run("export", self.id, "--format", "jsonl").text.split("\n")
        return (json.loads(line) for line in lines if line)

    def diff(self, baseline: "Result | None" = None) -> Record:
        """What `lathe diff` says of this evaluation against `baseline`, or of this search."""
        ids = [baseline.id, self.id] if baseline else [self.id]
        return Record(self._workspace.run("diff", *ids).json())

    def messages(self, row: Mapping[str, Any] | None = None) -> list[dict[str, str]]:
        """What the result sends for this row, or with none its placeholders."""
        flags = ["--row", next(_rows.lines([dict(row)]))] if row is not None else []
        return list(self._workspace.run("export", self.id, "--format", "messages", *flags).json())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the result as a bundle, for `load`, `lathe apply` and `lathe deploy`."""
        bundle = self._workspace.run("export", self.id, "--format", "bundle").text
        Path(path).write_text(bundle, encoding="utf-8")

    def apply(self, data: _rows.Data, **tables: Any) -> Any:
        """The rows with `prediction` and `error`: a DataFrame for one, and otherwise dicts.

        `tables` are those that `lathe apply --set` takes, like `budget={"max_cost": 5}`.
        """
        labels = (cell["expected"] for cell in self._cells() if cell["expected"] is not None)
        return _apply(self._workspace, self.id, data, tables, lambda _: next(labels, None))[0]


def _typed(decision: Any, like: Any) -> Any:
    """A decision is text. Where the labels are not, it takes their type, so that `==` holds."""
    if not isinstance(decision, str) or like is None or isinstance(like, str):
        return decision
    try:
        value = json.loads(decision.lower() if isinstance(like, bool) else decision)
    except ValueError:
        return decision
    # A list of labels may also stand for any one of them.
    is_alike = type(value) is type(like) or {type(value), type(like)} == {int, float}
    return value if is_alike else decision


def _flat(cell: dict[str, Any]) -> dict[str, Any]:
    cell["decision"] = _typed(cell["decision"], like=cell["expected"])
    ours = ["row", *CELL_COLUMNS]
    own = {f"input.{name}" if name in ours else name: it for name, it in cell["columns"].items()}
    return {"row": cell["row"], **own, **{name: cell[name] for name in CELL_COLUMNS}}


def completed(output: Output, workspace: Workspace) -> Result:
    """The run that a command has printed. It is raised unless it has completed."""
    run = Result(output.json(), workspace)
    if run.state == "completed" and not output.status:
        return run
    cause = (output.error or run.message or f"the run is {run.state} ({run.reason})").rstrip(".")
    if run.state != "stopped":
        raise RunFailed(cause, run)
    if run.reason == "budget":
        raise BudgetSpent(f"{cause}. The same call with a higher `budget` goes on from here.", run)
    raise RunStopped(f"{cause}. The same call goes on from here.", run)


def _apply(
    workspace: Workspace,
    version: str,
    data: Any,
    tables: dict[str, Any],
    a_label: Callable[[Result], Any],
) -> tuple[Any, Result]:
    rows: Any = data if _rows.is_path(data) or _rows.is_frame(data) else list(data)
    with scratch_folder() as scratch:
        file, out = as_file(rows, scratch / "rows.jsonl"), scratch / "answers.jsonl"
        flags = ["--out", out, *settings(tables)]
        run = completed(workspace.run("apply", version, file, *flags, scratch=scratch), workspace)
        with out.open(encoding="utf-8") as lines:
            answered = list(map(json.loads, lines))
    # They have other names if the rows have such columns already.
    (*_, prediction, error), like = answered[0], a_label(run)
    added = [{prediction: _typed(it[prediction], like), error: it[error]} for it in answered]
    if _rows.is_frame(rows):
        return rows.assign(**{name: [it[name] for it in added] for name in added[0]}), run
    given = answered if _rows.is_path(rows) else rows
    return [{**row, **it} for row, it in zip(given, added, strict=True)], run


def _by_schema(run: Result) -> Any:
    """A value of the answer's type. A bundle has no labels to go by."""
    schema = run._workspace.run("export", run.id, "--format", "version").json()["output_schema"]
    fields = list((schema or {}).get("properties", {}).values())
    kind = str(fields[-1].get("type")) if fields else ""
    return {"integer": 0, "number": 0.0, "boolean": False, "array": []}.get(kind)


class Bundle:
    """A version from a bundle's file, to call like a function."""

    def __init__(self, path: str | os.PathLike[str], **tables: Any) -> None:
        """`tables` are as for `Result.apply`, and hold for every call."""
        if not Path(path).is_file():
            raise InvalidRequest(f"there is no file {path}; `Result.save` writes a bundle")
        # With no server, rows and replies are kept for as long as this object is, and no longer.
        self._store = tempfile.TemporaryDirectory(prefix="lathe-")
        self._workspace, self._tables = Workspace(self._store.name, is_quiet=True), tables
        self._version = str(Path(path).absolute())

    def __call__(self, row: Mapping[str, Any] | None = None, /, **fields: Any) -> Any:
        """The prediction for one row."""
        *_, prediction, error = self.apply([dict(() if row is None else row, **fields)])[0].values()
        if error:
            raise LatheError(error)
        return prediction

    def apply(self, data: _rows.Data) -> Any:
        """As `Result.apply`."""
        rows, run = _apply(self._workspace, self._version, data, self._tables, _by_schema)
        # The file need not be read again.
        self._version = run.result_version
        return rows
