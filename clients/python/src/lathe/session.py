"""An external optimiser's side of `lathe compare`."""

import hashlib
import os
import platform
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lathe import _proxy
from lathe._rpc import Service
from lathe.errors import InvalidRequest, LatheError, QuotaSpent
from lathe.v1 import method_pb2 as method

ROWS_A_REQUEST = 1_000


@dataclass(frozen=True)
class Candidate:
    """Changes to the baseline: text by component, and training rows to show as examples."""

    components: Mapping[str, str] = field(default_factory=dict)
    examples: Sequence[str] = ()

    def _message(self) -> method.Proposal:
        return method.Proposal(components=self.components, examples=self.examples)


class Session:
    """Begins the method whose command this process is. It may be shared between threads.

    After a stop or a crash the command is started again. Requests are named after their content,
    so an optimiser that draws from `task.seed` replays its search at no cost, and goes on.
    """

    def __init__(self, package: str, version: str) -> None:
        try:
            address, self.token = (os.environ[f"LATHE_METHOD_{it}"] for it in ("ADDRESS", "TOKEN"))
        except KeyError:
            raise LatheError(
                "this runs as the command of a [[method]] in `lathe compare`"
            ) from None
        #: With `token` as its key, this serves any OpenAI client.
        self.base_url = f"http://{address}/v1"
        self._service = Service("MethodService", address, self.token)
        self._sent: Counter[str] = Counter()
        self._lock = threading.Lock()

        runtime = f"{platform.python_implementation()} {platform.python_version()}"
        request = method.BeginRequest(package=package, version=version, runtime=runtime)
        self.task = self._service.call("Begin", request, method.BeginResponse)
        self.baseline = dict(sorted(self.task.components.items()))
        self.train = [f"train/{at}" for at in range(self.task.train_rows)]
        self.selection = [f"selection/{at}" for at in range(self.task.selection_rows)]

    def rows(self, rows: Sequence[str]) -> list[method.TrainingRow]:
        """Reads training rows, free of quota."""
        found: list[method.TrainingRow] = []
        for start in range(0, len(rows), ROWS_A_REQUEST):
            request = method.GetRowsRequest(rows=rows[start : start + ROWS_A_REQUEST])
            found += self._service.call("GetRows", request, method.GetRowsResponse).rows
        return found

    def evaluate(
        self,
        candidate: Candidate,
        rows: Sequence[str],
        *,
        traces: bool = False,
        request_id: str | None = None,
    ) -> list[method.RowResult]:
        """One entry a row, which has no score if its call failed. Each row uses up quota."""
        request = method.EvaluateRequest(candidate=candidate._message(), rows=rows)
        request.request_id = request_id or self._name(request)
        request.capture_traces = traces
        return list(self._service.call("Evaluate", request, method.EvaluateResponse).entries)

    def score(
        self, candidate: Candidate, rows: Sequence[str], *, traces: bool = False
    ) -> list[method.RowResult]:
        """The same, with a score in every entry: failed rows are tried once more."""
        entries = self.evaluate(candidate, rows, traces=traces)
        if failed := [at for at, entry in enumerate(entries) if not entry.HasField("score")]:
            again = self.evaluate(candidate, [rows[at] for at in failed], traces=traces)
            for at, entry in zip(failed, again, strict=True):
                if not entry.HasField("score"):
                    raise LatheError(f"{rows[at]} has failed twice. {entry.feedback}".strip())
                entries[at] = entry
        return entries

    def chat(self, prompt: str | Sequence[Mapping[str, Any]]) -> str:
        """Asks the job's optimizer model, through the proxy."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        cap = self.task.max_output_tokens
        body = {"model": self.task.model, "messages": messages, "max_tokens": cap}
        errors = {400: InvalidRequest, 413: InvalidRequest, 429: QuotaSpent}
        return _proxy.chat(self.base_url, self.token, body, lambda it: errors.get(it, LatheError))

    def save(self, state: bytes) -> None:
        """Keeps state, which comes back as `task.state` while the method's identity is the same."""
        request = method.SaveStateRequest(state=state)
        self._service.call("SaveState", request, method.SaveStateResponse)

    def choose(self, candidate: Candidate, *, spent_elsewhere: bool = False) -> str:
        """Ends the search with the candidate to be tested, and returns its version's id."""
        request = method.ChooseRequest(
            candidate=candidate._message(), spent_elsewhere=spent_elsewhere
        )
        return self._service.call("Choose", request, method.ChooseResponse).version

    def _name(self, request: method.EvaluateRequest) -> str:
        content = hashlib.sha256(request.SerializeToString(deterministic=True)).hexdigest()[:32]
        with self._lock:
            self._sent[content] += 1
            return f"{content}-{self._sent[content]}"
