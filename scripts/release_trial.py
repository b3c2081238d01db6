"""Has an installed `lathe` optimise a prompt from a job file, and serve the winner. It then
optimises for the installed client, and the wheel does so in one call.

The provider is a fake, whose task model says "no" until a rule or an example teaches it "yes".
"""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas

from lathe import Client, optimize

PROMPT = "Is it urgent? {{text}}"
RULE = "A fire is urgent."
ROWS = [
    {"text": f"Report {number} is of a {what}.", "label": label}
    for number, (what, label) in enumerate([("fire", "yes"), ("draught", "no")] * 40)
]


class Provider(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        *shown, question = (message["content"] for message in request["messages"])
        if request["model"] == "optimizer":
            text = json.dumps({"prompt": f"{RULE} {PROMPT}", "changeSummary": "Added a rule."})
        else:
            is_taught = RULE in question or "yes" in shown
            text = "yes" if is_taught and "of a fire" in question else "no"
        self.send_response(200)
        self.end_headers()
        reply = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@contextlib.contextmanager
def serving(binary: str, folder: Path) -> Iterator[tuple[Client, str]]:
    """A client of `lathe serve`, which has answered it, and the address of its routes."""
    address, http = free_address(), free_address()
    command = [binary, "serve", "--listen", address, "--http", http]
    with subprocess.Popen(command, cwd=folder, env={}) as server, Client(address) as client:
        try:
            client.upload(ROWS)
            yield client, http
        finally:
            server.terminate()


def from_a_job_file(binary: str, folder: Path, url: str) -> None:
    def lathe(*arguments: str) -> Any:
        command = [binary, *arguments, "--json"]
        return json.loads(subprocess.check_output(command, cwd=folder, env={}))

    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    assert lathe("init", "rows.jsonl", "--out", "first.toml")["expected"] == "label"
    (folder / "lathe.toml").write_text(f"""
        dataset = {{ path = "rows.jsonl", expected = "label" }}
        prompt.text = "{PROMPT}"
        model = {{ name = "model", base_url = "{url}" }}
        optimizer.name = "optimizer"
        search = {{ strategy = "revise", max_rounds = 1 }}
    """)
    run = lathe("run")
    assert (run["test"]["verdict"], run["test"]["gain"]) == ("improved", 0.5), run
    assert RULE in (folder / lathe("report", run["id"])["path"]).read_text()

    lathe("deploy", run["id"], "--route", "urgency")
    with serving(binary, folder) as (_, http):
        question = {"role": "user", "content": "Report 99 is of a fire."}
        body = json.dumps({"model": "urgency", "messages": [question]}).encode()
        with urllib.request.urlopen(f"http://{http}/v1/chat/completions", body) as reply:
            assert json.load(reply)["choices"][0]["message"]["content"] == "yes"


def for_the_client(binary: str, folder: Path, url: str) -> None:
    with serving(binary, folder) as (client, _):
        job = {
            "name": "urgency",
            "dataset": {"id": client.upload(ROWS).id, "expected": "label"},
            "prompt": {"text": PROMPT},
            "model": {"name": "model", "base_url": url},
            "search": {"strategy": "STRATEGY_EXAMPLES", "max_rounds": 1},
        }
        run = client.wait(client.optimize(job).id)
        assert run.optimization.test.gain == 0.5, run


def in_one_call(_: str, folder: Path, url: str) -> None:
    with contextlib.chdir(folder):
        frame = pandas.DataFrame(ROWS)
        job: Any = {"dataset": {"expected": "label"}, "prompt": {"text": PROMPT}}
        result = optimize(frame, **job, model={"name": "model", "base_url": url})
        assert result.test.verdict == "improved", result.to_dict()
        assert result.apply(frame).prediction.equals(frame.label)


def main(binary: str) -> None:
    release = subprocess.check_output([binary, "--version"], text=True).split()[-1]
    assert release == version("promptlathe"), f"the client is not of release {release}"
    provider = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    provider.socket.listen(64)
    threading.Thread(target=provider.serve_forever, daemon=True).start()
    for trial in (from_a_job_file, for_the_client, in_one_call):
        with tempfile.TemporaryDirectory() as folder:
            trial(binary, Path(folder), f"http://127.0.0.1:{provider.server_port}/v1")
    print(f"{binary} works.")


if __name__ == "__main__":
    main(sys.argv[1])
