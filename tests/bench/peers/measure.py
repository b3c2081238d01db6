"""One peer over tickets.jsonl. Prints how many it got right, and the time that the rows took.

Usage: measure.py PEER URL THREADS DATABASE_URL
"""

import http.client
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

INSTRUCTION = "Classify the ticket as account, billing, refund or shipping."

Rows = list[dict[str, str]]
# Gives the number of right answers.
Evaluate = Callable[[Rows], int]


def with_dspy(url: str, threads: int, _database: str) -> Evaluate:
    import dspy

    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    dspy.configure(lm=dspy.LM("openai/fake", api_base=url, api_key="none", cache=False))
    program = dspy.Predict(dspy.Signature("text -> label", INSTRUCTION))

    def evaluate(rows: Rows) -> int:
        evaluation = dspy.Evaluate(
            devset=[dspy.Example(**row).with_inputs("text") for row in rows],
            metric=lambda row, reply: row.label == reply.label,
            num_threads=threads,
        )
        return sum(score for _, _, score in evaluation(program).results)

    return evaluate


def with_gepa(url: str, threads: int, _database: str) -> Evaluate:
    from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, DefaultDataInst

    adapter = DefaultAdapter(
        "openai/fake",
        max_litellm_workers=threads,
        litellm_batch_completion_kwargs={"api_base": url, "api_key": "none"},
    )

    def evaluate(rows: Rows) -> int:
        batch: list[DefaultDataInst] = [
            {"input": row["text"], "answer": row["label"], "additional_context": {}} for row in rows
        ]
        return int(sum(adapter.evaluate(batch, {"system": INSTRUCTION}).scores))

    return evaluate


def with_dbos(url: str, threads: int, database: str) -> Evaluate:
    """A workflow a thread and a step a row, on the cheapest HTTP client that Python has."""
    from dbos import DBOS

    database = database.replace("postgres://", "postgresql://")
    DBOS(config={"name": "bench", "system_database_url": database, "enable_otlp": False})
    address, local = urlsplit(url), threading.local()

    def ask(row: dict[str, str]) -> str:
        if not hasattr(local, "connection"):
            local.connection = http.client.HTTPConnection(address.netloc)
        messages = [{"role": "user", "content": f"{INSTRUCTION}\n\n{row['text']}"}]
        body = json.dumps({"model": "fake", "messages": messages}).encode()
        local.connection.request("POST", f"{address.path}/chat/completions", body)
        return str(json.load(local.connection.getresponse())["choices"][0]["message"]["content"])

    def score(rows: Rows) -> int:
        return sum(step(row) == row["label"] for row in rows)

    step, workflow = DBOS.step()(ask), DBOS.workflow()(score)
    DBOS.launch()

    def evaluate(rows: Rows) -> int:
        handles = [DBOS.start_workflow(workflow, rows[first::threads]) for first in range(threads)]
        return sum(handle.get_result() for handle in handles)

    return evaluate


def main() -> None:
    peer, url, threads, database = sys.argv[1:]
    peers = {"dspy": with_dspy, "gepa": with_gepa, "dbos": with_dbos}
    evaluate = peers[peer](url, int(threads), database)
    rows = [json.loads(line) for line in Path("tickets.jsonl").read_text().splitlines()]
    # Some import much of themselves only now.
    evaluate(rows[:16])

    started, cpu = time.perf_counter(), time.process_time()
    correct = evaluate(rows)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(json.dumps({"correct": correct, "seconds": seconds, "cpu_seconds": cpu}), flush=True)
    # DBOS leaves threads behind.
    os._exit(0)


if __name__ == "__main__":
    main()
