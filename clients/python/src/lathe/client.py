"""The control plane of `lathe serve` or of a cluster."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from google.protobuf.json_format import ParseDict, ParseError

from lathe._rpc import InvalidRequest, Service, insist
from lathe.v1 import control_pb2 as control
from lathe.v1.job_pb2 import Job
from lathe.v1.run_pb2 import (
    KIND_COMPARISON,
    KIND_EXPERIMENT,
    KIND_OPTIMIZATION,
    STATE_RUNNING,
    Kind,
    Run,
)
from lathe.v1.version_pb2 import Version

DEFAULT_SERVER = "127.0.0.1:7600"
UPLOAD_BYTES = 1 << 20

JobLike = Job | dict[str, Any]


class Client:
    """A job is a `Job` message, or a dict with its fields. Giving one again continues its run."""

    def __init__(self, server: str | None = None, token: str | None = None) -> None:
        address = server or os.environ.get("LATHE_SERVER") or DEFAULT_SERVER
        token = token or os.environ.get("LATHE_TOKEN")
        self._service = Service("ControlService", address.split(",")[0], token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._service.channel.close()

    def upload(self, rows: Iterable[Mapping[str, Any]]) -> control.Dataset:
        """Stores rows. The dataset's id goes in a job's `dataset.id`."""
        requests, size = [control.UploadDatasetRequest()], 0
        for row in rows:
            line = json.dumps(dict(row))
            size += len(line)
            if size > UPLOAD_BYTES:
                requests.append(control.UploadDatasetRequest())
                size = len(line)
            requests[-1].rows.append(line)
        requests[-1].last = True
        response = self._service.upload("UploadDataset", requests, control.UploadDatasetResponse)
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
            message = job if isinstance(job, Job) else ParseDict(job, Job())
        except ParseError as error:
            raise InvalidRequest(str(error)) from None
        request = control.CreateRunRequest(
            kind=kind, job=message, fresh=fresh, request_id=str(uuid.uuid4())
        )
        return self._service.call("CreateRun", request, control.CreateRunResponse).run

    def run(self, run: str) -> Run:
        request = control.GetRunRequest(id=run)
        return self._service.call("GetRun", request, control.GetRunResponse).run

    def wait(self, run: str) -> Run:
        """Returns the run once nothing more will happen to it without a command."""
        request, latest = control.WatchRunRequest(id=run), Run(state=STATE_RUNNING)

        def follow() -> None:
            for update in self._service.stream("WatchRun", request, control.WatchRunResponse):
                request.cursor = update.cursor
                latest.CopyFrom(update.run)

        while latest.state == STATE_RUNNING or latest.active_tasks:
            insist(follow)
        return latest

    def stop(self, run: str) -> Run:
        request = control.StopRunRequest(id=run)
        return self._service.call("StopRun", request, control.StopRunResponse).run

    def resume(self, run: str) -> Run:
        request = control.ResumeRunRequest(id=run)
        return self._service.call("ResumeRun", request, control.ResumeRunResponse).run

    def cancel(self, run: str) -> Run:
        request = control.CancelRunRequest(id=run)
        return self._service.call("CancelRun", request, control.CancelRunResponse).run

    def version(self, version: str) -> Version:
        request = control.GetVersionRequest(id=version)
        return self._service.call("GetVersion", request, control.GetVersionResponse).version

    def runs(self) -> Iterator[Run]:
        """Newest first."""
        request = control.ListRunsRequest()
        while True:
            page = self._service.call("ListRuns", request, control.ListRunsResponse)
            yield from page.runs
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def cells(self, experiment: str) -> Iterator[control.Cell]:
        request = control.ListCellsRequest(run=experiment)
        while True:
            page = self._service.call("ListCells", request, control.ListCellsResponse)
            yield from page.cells
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token
