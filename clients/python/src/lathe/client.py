"""The control plane of `lathe serve` or of a cluster."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from google.protobuf.json_format import ParseDict, ParseError

from lathe import _rows
from lathe._rpc import Service
from lathe.errors import BudgetSpent, InvalidRequest, RunFailed, RunStopped
from lathe.v1 import lifecycle_pb2 as lifecycle
from lathe.v1.cell_pb2 import Cell, ListCellsRequest, ListCellsResponse
from lathe.v1.dataset_pb2 import Dataset, UploadDatasetRequest, UploadDatasetResponse
from lathe.v1.job_pb2 import Job
from lathe.v1.ledger_pb2 import Budget
from lathe.v1.run_pb2 import (
    KIND_COMPARISON,
    KIND_EXPERIMENT,
    KIND_OPTIMIZATION,
    STATE_FAILED,
    STATE_RUNNING,
    STATE_STOPPED,
    Kind,
    Run,
)
from lathe.v1.version_pb2 import GetVersionRequest, GetVersionResponse, Version

DEFAULT_SERVER = "127.0.0.1:7600"
UPLOAD_BYTES = 1 << 20

JobLike = Job | dict[str, Any]


class Client:
    """A job is a `Job` message, or a dict with its fields. Giving one again continues its run."""

    def __init__(
        self,
        server: str | None = None,
        token: str | None = None,
        *,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        """Each is as the flag of its name, and by default is taken from that flag's variable."""
        server = server or os.environ.get("LATHE_SERVER") or DEFAULT_SERVER
        token = token or os.environ.get("LATHE_TOKEN")
        ca_file = ca_file or os.environ.get("LATHE_CA_FILE")
        authorities = Path(ca_file).read_bytes() if ca_file else None
        self._service = Service("ControlService", server, token, authorities)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._service.close()

    def upload(self, rows: _rows.Rows) -> Dataset:
        """Stores rows. The dataset's id goes in a job's `dataset.id`."""
        requests, size = [UploadDatasetRequest()], 0
        for line in _rows.lines(rows):
            size += len(line)
            if size > UPLOAD_BYTES:
                requests.append(UploadDatasetRequest())
                size = len(line)
            requests[-1].rows.append(line)
        requests[-1].last = True
        response = self._service.upload("UploadDataset", requests, UploadDatasetResponse)
        return response.dataset

    def optimize(self, job: JobLike, *, fresh: bool = False) -> Run:
        """Starts what `lathe run` does, and returns at once."""
        return self.start(KIND_OPTIMIZATION, job, fresh=fresh)

    def evaluate(self, job: JobLike, *, fresh: bool = False) -> Run:
        """Starts what `lathe eval` does, and returns at once."""
        return self.start(KIND_EXPERIMENT, job, fresh=fresh)

    def compare(self, job: JobLike, *, fresh: bool = False) -> Run:
        """Starts what `lathe compare` does, and returns at once."""
        return self.start(KIND_COMPARISON, job, fresh=fresh)

    def start(self, kind: Kind, job: JobLike, *, fresh: bool = False) -> Run:
        try:
            message = (
                job if isinstance(job, Job) else ParseDict(_spelt_out(job, Job.DESCRIPTOR), Job())
            )
        except ParseError as error:
            raise InvalidRequest(str(error)) from None
        request = lifecycle.CreateRunRequest(
            kind=kind, job=message, fresh=fresh, request_id=str(uuid.uuid4())
        )
        return self._service.call("CreateRun", request, lifecycle.CreateRunResponse).run

    def get_run(self, run: str) -> Run:
        request = lifecycle.GetRunRequest(id=run)
        return self._service.call("GetRun", request, lifecycle.GetRunResponse).run

    def wait(self, run: str) -> Run:
        """Returns the run once nothing more will happen to it without a command.

        One that has failed or has stopped by itself is raised, since it has no result to read.
        """
        request, latest = lifecycle.WatchRunRequest(id=run), Run(state=STATE_RUNNING)
        while latest.state == STATE_RUNNING or latest.active_tasks:
            for update in self._service.stream("WatchRun", request, lifecycle.WatchRunResponse):
                request.cursor, latest = update.cursor, update.run
        cause = (latest.message or latest.reason).rstrip(".")
        if latest.state == STATE_FAILED:
            raise RunFailed(cause, latest)
        if latest.state == STATE_STOPPED and latest.reason == "budget":
            remedy = "`resume` with a higher `max_cost` or `max_calls` goes on from here"
            raise BudgetSpent(f"{cause}. {remedy}.", latest)
        if latest.state == STATE_STOPPED and latest.reason != "user":
            raise RunStopped(f"{cause}. `resume` goes on from here.", latest)
        return latest

    def stop(self, run: str) -> Run:
        request = lifecycle.StopRunRequest(id=run, request_id=str(uuid.uuid4()))
        return self._service.call("StopRun", request, lifecycle.StopRunResponse).run

    def resume(
        self, run: str, *, max_cost: float | None = None, max_calls: int | None = None
    ) -> Run:
        """Each limit that is given replaces the job's, and counts what is spent already."""
        request = lifecycle.ResumeRunRequest(id=run, request_id=str(uuid.uuid4()))
        if max_cost is not None or max_calls is not None:
            request.budget.CopyFrom(Budget(max_cost=max_cost, max_calls=max_calls))
        return self._service.call("ResumeRun", request, lifecycle.ResumeRunResponse).run

    def cancel(self, run: str) -> Run:
        request = lifecycle.CancelRunRequest(id=run, request_id=str(uuid.uuid4()))
        return self._service.call("CancelRun", request, lifecycle.CancelRunResponse).run

    def get_version(self, version: str) -> Version:
        request = GetVersionRequest(id=version)
        return self._service.call("GetVersion", request, GetVersionResponse).version

    def runs(self) -> Iterator[Run]:
        """Newest first."""
        request = lifecycle.ListRunsRequest()
        while True:
            page = self._service.call("ListRuns", request, lifecycle.ListRunsResponse)
            yield from page.runs
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def cells(self, experiment: str) -> Iterator[Cell]:
        request = ListCellsRequest(run=experiment)
        while True:
            page = self._service.call("ListCells", request, ListCellsResponse)
            yield from page.cells
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token


def _spelt_out(message: Any, descriptor: Any) -> Any:
    """Turns the job file's words, such as "examples", into their enums' names."""
    if isinstance(message, list):
        return [_spelt_out(item, descriptor) for item in message]
    if not isinstance(message, dict):
        return message
    spelt = dict(message)
    for field in (field for field in descriptor.fields if field.name in message):
        if field.message_type and not field.message_type.GetOptions().map_entry:
            spelt[field.name] = _spelt_out(message[field.name], field.message_type)
        elif field.enum_type:
            prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
            name = prefix + str(message[field.name]).upper()
            if name in field.enum_type.values_by_name:
                spelt[field.name] = name
    return spelt
