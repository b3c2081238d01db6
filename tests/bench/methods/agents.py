"""Agents: the calls that it takes to mend a step, beside GEPA's, and the cost of a slow start.

    python agents.py LATHE [steps] [start]

Both methods improve one scripted agent with one scripted optimizer, on the same training and
selection rows, until a version is right on all of selection. So this compares the searches, and no
model.

The agent's step `expand` spells out the abbreviations that its component explains, and its step
`route` knows the words in full. A wrong row's output is just "unknown". Only the trace says which
step gave up, and on what. The optimizer explains each abbreviation that a trace shows it, in the
component that it is asked to rewrite; given the choice, it picks the step that gave up.
"""

import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch
from gepa.utils.stop_condition import ScoreThresholdStopper

WORDS = {
    "billing": ["invoice", "payment", "receipt", "charge"],
    "shipping": ["parcel", "courier", "tracking", "delivery"],
    "account": ["password", "username", "profile", "login"],
}
QUEUES = {word: queue for queue, words in WORDS.items() for word in words}
SHORT = {word: f"{word[:3]}{len(word)}" for word in QUEUES}
START = {"expand": "Spell out what the customer writes.", "route": "Name the queue for the word."}
SEEDS = range(10)
TRAIN, SELECTION, TEST = 100, 50, 100
MAX_CALLS = 5_000

Row = dict[str, str]


def rows(seed: int) -> list[list[Row]]:
    rng = random.Random(seed)

    def row(number: int) -> Row:
        word = rng.choice(list(QUEUES))
        written = SHORT[word] if rng.random() < 0.5 else word
        return {"text": f"Ticket {number} is about my {written}", "label": QUEUES[word]}

    numbers = iter(rng.sample(range(10**9), TRAIN + SELECTION + TEST))
    return [[row(next(numbers)) for _ in range(size)] for size in (TRAIN, SELECTION, TEST)]


def agent(components: Mapping[str, str], text: str) -> dict[str, Any]:
    written = text.split()[-1]
    known = dict(re.findall(r"(\w+) means (\w+)", components["expand"]))
    word = written if written in QUEUES else known.get(written, f"cannot expand {written}")
    output = QUEUES.get(word, "unknown")
    trace = [
        {"step": "expand", "input": text, "output": word},
        {"step": "route", "input": word, "output": output},
    ]
    return {"output": output, "trace": trace}


def rewritten(text: str, request: str) -> str:
    shown = set(re.findall(r"cannot expand (\w+)", request))
    lessons = [f"{short} means {word}." for word, short in SHORT.items() if short in shown]
    return "\n".join([text, *(lesson for lesson in lessons if lesson not in text)])


class Adapter:
    """Gives GEPA the whole trace of each row, whichever component it has chosen."""

    propose_new_texts = None

    def __init__(self) -> None:
        self.agent_calls = self.optimizer_calls = 0

    def evaluate(
        self, batch: list[Row], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Any, Any]:
        self.agent_calls += len(batch)
        answers = [{**agent(candidate, row["text"]), **row} for row in batch]
        scores = [float(it["output"] == it["label"]) for it in answers]
        return EvaluationBatch(answers, scores, answers if capture_traces else None)

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[Any, Any],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return dict.fromkeys(components_to_update, eval_batch.outputs)

    def reflect(self, prompt: Any) -> str:
        self.optimizer_calls += 1
        return f"```\n{rewritten(prompt.split('```')[1].strip(), prompt)}\n```"


class Silent:
    def log(self, message: str) -> None:
        pass


def with_gepa(seed: int) -> tuple[int, dict[str, str]]:
    train, selection, _ = rows(seed)
    adapter: Any = Adapter()
    result: Any = optimize(
        dict(START),
        train,
        selection,
        adapter,
        reflection_lm=adapter.reflect,
        max_metric_calls=MAX_CALLS,
        stop_callbacks=[ScoreThresholdStopper(1.0)],
        seed=seed,
        logger=Silent(),
    )
    return adapter.agent_calls + adapter.optimizer_calls, result.best_candidate


class Handler(BaseHTTPRequestHandler):
    """The agent and the optimizer, for lathe."""

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "components" in body:
            answer = agent(body["components"], body["input"]["text"])
        else:
            request = body["messages"][1]["content"]
            components = json.loads(request.split("<the_components>\n")[1].split("\n")[0])
            step = re.findall(r'"step": ?"(\w+)"[^{}]*"output": ?"cannot', request)[0]
            reply = {"component": step, "prompt": rewritten(components[step], request)}
            answer = {"choices": [{"message": {"content": json.dumps(reply)}}]}
        text = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_: Any) -> None:
        pass


def lathe(binary: str, command: str, files: Mapping[str, str]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        done = subprocess.run([binary, command, "--json"], cwd=folder, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout)


def json_lines(part: Sequence[Row]) -> str:
    return "".join(json.dumps(row) + "\n" for row in part)


def with_lathe(binary: str, url: str, seed: int) -> tuple[int, dict[str, str]]:
    names = ["train.jsonl", "selection.jsonl", "test.jsonl"]
    files = dict(zip(names, map(json_lines, rows(seed)), strict=True))
    files["lathe.toml"] = f"""
        dataset.path = "train.jsonl"
        dataset.selection = "selection.jsonl"
        dataset.test = "test.jsonl"
        dataset.expected = "label"
        dataset.seed = {seed}
        prompt.components = {{ expand = "{START["expand"]}", route = "{START["route"]}" }}
        agent = {{ url = "{url}", revision = "1", concurrency = 4 }}
        optimizer = {{ name = "scripted", base_url = "{url}" }}
        search.max_evaluations = {MAX_CALLS}
    """
    run = lathe(binary, "run", files)
    # GEPA has no test, so the calls of ours are left out.
    calls = sum(line["usage"]["calls"] for line in run["ledger"] if line["phase"] != "test")
    return calls, run["best"]["components"]


def steps(binary: str) -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        results = {
            "lathe": [with_lathe(binary, url, seed) for seed in SEEDS],
            "GEPA": [with_gepa(seed) for seed in SEEDS],
        }
        server.shutdown()
    for name, found in results.items():
        calls = [count for count, _ in found]
        score = statistics.mean(
            agent(best, row["text"])["output"] == row["label"]
            for seed, (_, best) in zip(SEEDS, found, strict=True)
            for row in rows(seed)[2]
        )
        spared = sum(best["route"] == START["route"] for _, best in found)
        print(
            f"{name}: median {statistics.median(calls):.0f} calls {calls}, {score:.1%} on test,",
            end=" ",
        )
        print(f"the sound step left alone in {spared} of {len(found)}")


def start(binary: str) -> None:
    """1,000 rows through an agent that takes 2 s to start, at the usual concurrency."""
    script = "import time; time.sleep(2)\n" + (
        "import json, sys\n"
        "for line in sys.stdin:\n"
        "    print(json.dumps({'cell': json.loads(line)['cell'], 'output': 'a'}), flush=True)\n"
    )
    data = json_lines([{"text": f"Row {n}", "expected_output": "a"} for n in range(1_000)])
    seconds = {}
    for persistent in ("true", "false"):
        job = f"""
            dataset.path = "rows.jsonl"
            agent.command = ["{sys.executable}", "-S", "agent.py"]
            agent.revision = "1"
            agent.persistent = {persistent}
        """
        began = time.monotonic()
        run = lathe(binary, "eval", {"lathe.toml": job, "agent.py": script, "rows.jsonl": data})
        seconds[persistent] = time.monotonic() - began
        print(
            f"persistent={persistent}: {run['cells']['correct']} rows, {seconds[persistent]:.1f} s"
        )
    print(f"ratio: {seconds['true'] / seconds['false']:.3f}")


if __name__ == "__main__":
    for name in sys.argv[2:] or ["steps", "start"]:
        {"steps": steps, "start": start}[name](str(Path(sys.argv[1]).resolve()))
