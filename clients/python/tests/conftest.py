"""The real `lathe`, in a folder with a task whose every score is known.

The task model answers "account" unless a rule or a worked example teaches it the ticket's topic.
The optimizer writes the rule for one wrong answer that it is shown.
"""

import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

LATHE = Path(os.environ.get("LATHE_BINARY", Path(__file__).parents[3] / "target/debug/lathe"))
CUES = {"account": "password", "billing": "invoice", "refund": "repayment", "shipping": "parcel"}
PROMPT = "Classify the ticket as account, billing, refund or shipping.\n\n{{text}}"
#: 16 for train, 12 for selection and 12 for test.
ROWS = [
    {"text": f"Ticket #{number}: what about my {cue}?", "label": label}
    for number, (label, cue) in enumerate([*CUES.items()] * 10)
]
KEY = "sk-for-the-provider-only"


def rule(label):
    return f"A ticket about the {CUES[label]} is {label}."


def task_model(messages):
    question = messages[-1]["content"]
    cue = re.findall(r"what about my (\w+)", question)[-1]
    label = next(label for label in CUES if CUES[label] == cue)
    shown = [it["content"] for it in messages if it["role"] == "assistant"]
    return label if rule(label) in question or label in shown else "account"


def nearest_example(body):
    """The answer of the example with the most words of the question, or else the first label."""
    *turns, question = body["messages"]
    words = set(re.findall(r"[a-z]{5,}", question["content"]))
    shown = [it for it in itertools.pairwise(turns) if it[1]["role"] == "assistant"]
    if shown:
        nearest = max(shown[::-1], key=lambda it: sum(word in it[0]["content"] for word in words))
        return nearest[1]["content"]
    ((field, labels),) = body["response_format"]["json_schema"]["schema"]["properties"].items()
    return json.dumps({field: labels["enum"][0]})


def optimizer(messages):
    text = "\n".join(message["content"] for message in messages)
    wrong = re.findall(r"wrong\.\s+The expected answer is: (\w+)", text)
    if "Reply with JSON only" in text:
        edits = [{"op": "append", "content": rule(label)} for label in wrong[:1]]
        return json.dumps({"patch": {"edits": edits}})
    known = [label for label in CUES if rule(label) in text]
    # Like a real model, it drops the placeholder.
    return "```\nClassify the ticket. " + " ".join(map(rule, known + wrong[:1])) + "\n```"


class Provider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.script = lambda body: (optimizer if body["model"] == "master" else task_model)(
            body["messages"]
        )

    def calls(self, model):
        return sum(request["model"] == model for request in self.requests)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        text = self.server.script(body)
        reply = {
            "choices": [{"message": {"content": text}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        }
        self.send_response(200 if text is not None else 400)
        self.end_headers()
        error = {
            "error": {"message": "no", "param": "temperature" if "temperature" in body else None}
        }
        self.wfile.write(json.dumps(reply if text is not None else error).encode())

    def log_message(self, *_):
        pass


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(it)}" for key, it in value.items()) + " }"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


class Project:
    def __init__(self, folder, provider):
        self.folder, self.provider = folder, provider
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "PROVIDER_KEY": KEY}
        (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
        self.job = {
            "name": "tickets",
            "dataset": {"path": "rows.jsonl", "expected": "label"},
            "prompt": {"text": PROMPT},
            "model": {
                "name": "apprentice",
                "base_url": provider.url,
                "api_key_env": "PROVIDER_KEY",
                "input_price": 1,
                "output_price": 10,
            },
            "optimizer": {"name": "master", "input_price": 1, "output_price": 10},
            "search": {"max_evaluations": 30},
        }

    def bridge(self, name, *arguments, **keys):
        command = [sys.executable, "-m", f"lathe.bridges.{name}", *arguments]
        return {"name": name, "command": command, **keys}

    def script(self, body, **keys):
        """A method whose command runs `body` with a `session`. Its failed asserts fail the run."""
        opening = (
            "import json, os, pytest\nfrom lathe import *\nsession = Session('scripted', '1')\n"
        )
        (self.folder / "method.py").write_text(opening + textwrap.dedent(body))
        return {"name": "scripted", "command": [sys.executable, "method.py"], **keys}

    def write_job(self, *methods):
        job = {**self.job, "method": list(methods)}
        lines = [f"{key} = {toml(value)}\n" for key, value in job.items()]
        (self.folder / "lathe.toml").write_text("".join(lines))

    def spawn(self, *arguments, stderr=None):
        command, streams = (
            [LATHE, *arguments, "--json"],
            {"stdout": subprocess.PIPE, "stderr": stderr},
        )
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **streams)

    def lathe(self, *arguments, status=0):
        process = self.spawn(*arguments)
        output = process.communicate(timeout=120)[0]
        assert process.returncode == status, output.decode()
        return json.loads(output)

    def compare(self, *methods, flags=(), status=0):
        self.write_job(*methods)
        return self.lathe("compare", *flags, status=status)

    def search(self, comparison):
        """That of the first method."""
        return self.lathe("show", comparison["children"][0]["id"])


@pytest.fixture
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def project(tmp_path, provider):
    return Project(tmp_path, provider)


@contextlib.contextmanager
def served(project, *flags):
    """Gives the address of the control plane."""
    arguments = ["serve", "--listen", "127.0.0.1:0", *flags]
    log, deadline = project.folder / "serve.log", time.monotonic() + 120
    with log.open("w") as errors, project.spawn(*arguments, stderr=errors) as server:
        try:
            while not (found := re.search(r"control plane at \w+://([\d.:]+)\s", log.read_text())):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.01)
            yield found[1]
        finally:
            server.terminate()
