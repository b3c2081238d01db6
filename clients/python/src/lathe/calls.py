"""The commands as functions. Each takes rows, and the tables of a job file as dicts."""

import os
import tomllib
from typing import Any

import tomli_w

from lathe import _rows
from lathe._command import Output, Workspace, as_file, scratch_folder, settings
from lathe.errors import InvalidRequest
from lathe.results import Bundle, Record, Result, completed

Folder = str | os.PathLike[str] | None


def optimize(
    data: _rows.Data, *, fresh: bool = False, data_dir: Folder = None, **job: Any
) -> Result:
    """Improves a prompt and tests it, as `lathe run` does. The same call goes on with its run."""
    workspace = Workspace(data_dir)
    return completed(_give(workspace, ["run"], data, job, fresh), workspace)


def evaluate(
    data: _rows.Data, *, fresh: bool = False, data_dir: Folder = None, **job: Any
) -> Result:
    """Measures a prompt on every row, as `lathe eval` does."""
    workspace = Workspace(data_dir)
    return completed(_give(workspace, ["eval"], data, job, fresh), workspace)


def plan(
    data: _rows.Data,
    *,
    eval: bool = False,
    fresh: bool = False,
    data_dir: Folder = None,
    **job: Any,
) -> Record:
    """Forecasts `optimize`, or with `eval` `evaluate`, and calls no model."""
    command = ["plan", "--eval"] if eval else ["plan"]
    return Record(_give(Workspace(data_dir), command, data, job, fresh).json())


def guess(data: _rows.Data, **dataset: Any) -> dict[str, Any]:
    """The `dataset`, `prompt` and `output` of `lathe init`. Keys of `dataset` overrule it."""
    with scratch_folder() as scratch:
        rows, out = as_file(data, scratch / "rows.jsonl"), scratch / "lathe.toml"
        Workspace().run(
            "init", rows, "--out", out, *settings({"dataset": dataset}), scratch=scratch
        )
        job = tomllib.loads(out.read_text(encoding="utf-8"))
    del job["dataset"]["path"]
    return {table: job[table] for table in ["dataset", "prompt", "output"]}


def get_run(run: str, *, data_dir: Folder = None) -> Result:
    """Any run as it stands, by its id or the start of that."""
    workspace = Workspace(data_dir)
    return Result(workspace.run("show", run).json(), workspace)


def load(path: str | os.PathLike[str], **tables: Any) -> Bundle:
    """A bundle, from `Result.save` or `lathe export --format bundle`."""
    return Bundle(path, **tables)


def _give(
    workspace: Workspace, command: list[str], data: _rows.Data, job: dict[str, Any], fresh: bool
) -> Output:
    dataset = job.get("dataset") or {}
    if not isinstance(dataset, dict):
        raise InvalidRequest('dataset: give a dict, like {"expected": "label"}')
    with scratch_folder() as scratch:
        given = {"rows": data} | {part: dataset.get(part) for part in ["selection", "test"]}
        files = {
            name: as_file(rows, scratch / f"{name}.jsonl")
            for name, rows in given.items()
            if rows is not None
        }
        job = job | {"dataset": dataset | {"path": files.pop("rows", dataset.get("path"))} | files}
        try:
            text = tomli_w.dumps(_without_nulls(_rows.plain(job)))
        except TypeError as error:
            raise InvalidRequest(f"the job cannot be written: {error}") from None
        flags = ["--fresh"] if fresh else []
        return workspace.run(*command, "-", *flags, job=text, scratch=scratch)


def _without_nulls(value: Any) -> Any:
    """A key that is None is not set."""
    if isinstance(value, dict):
        return {key: _without_nulls(it) for key, it in value.items() if it is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
