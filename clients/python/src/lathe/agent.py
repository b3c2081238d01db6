"""A plain function as the agent of a job."""

import json
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lathe import _proxy


class ModelError(Exception):
    """The job's model gave no reply, or the run has been stopped."""


class Call:
    """One row for the agent to answer, with the version's texts."""

    def __init__(self, request: Mapping[str, Any]) -> None:
        self.input: dict[str, Any] = request["input"]
        self.components: dict[str, str] = request["components"] or {}
        self.prompt: str = request["prompt"]
        self.system: str | None = request["system"]
        self.messages: list[dict[str, str]] = request["messages"]
        self.seed: int = request["seed"]
        #: With a [model] in the job: the `name`, `base_url` and `api_key` for an OpenAI client.
        #: They hold for this call alone.
        self.model: dict[str, str] | None = request.get("model")
        self.steps: list[dict[str, Any]] = []

    def trace(self, step: str, input: Any, output: Any) -> None:
        """Notes a step for the optimizer. Name it after its component, if it has one."""
        self.steps.append({"step": step, "input": input, "output": output})

    def ask(self, component: str, text: str, **options: Any) -> str:
        """Sends a component as the system message and `text` after it, and traces that."""
        system = {"role": "system", "content": self.components[component]}
        reply = self.chat([system, {"role": "user", "content": text}], **options)
        self.trace(component, text, reply)
        return reply

    def chat(self, messages: Sequence[Mapping[str, str]], **options: Any) -> str:
        """The reply of the job's model. `options` are OpenAI's, such as `response_format`."""
        if self.model is None:
            raise ModelError("the job names no model for its agent; add a [model] table")
        body = {"messages": list(messages), **options}
        url, key = self.model["base_url"], self.model["api_key"]
        return _proxy.chat(url, key, body, lambda _: ModelError)


def serve_agent(function: Callable[[Call], Any]) -> None:
    """Answers each request on standard input with what `function` returns, until that ends.

    An exception fails only its row. What the program prints from here on goes to standard error.
    """
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        call, cell = Call(request), request["cell"]
        try:
            output = function(call)
            answer = {"cell": cell, "output": output, "trace": call.steps}
            text = json.dumps(answer, default=str, allow_nan=False)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{os.path.basename(place.filename)}:{place.lineno}"
            text = json.dumps({"cell": cell, "error": f"{error!r} at {where}"})
        print(text, file=answers, flush=True)
