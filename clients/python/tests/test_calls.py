"""Rows to a result in one call."""

import datetime
import decimal
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import nbclient
import nbformat
import numpy
import pandas
import pytest
from conftest import LATHE, PROMPT, ROWS, nearest_example, task_model

import lathe

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def job(tmp_path, provider, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LATHE_BINARY", str(LATHE))
    return {
        "dataset": {"expected": "label"},
        "prompt": {"text": PROMPT},
        "model": {"name": "apprentice", "base_url": provider.url, "concurrency": 2, "rpm": None},
    }


def hold(provider, after):
    """Answers so many calls, and the rest once the event is set."""
    held, gate = threading.Semaphore(0), threading.Event()

    def script(body):
        if not gate.is_set() and not any(it is body for it in provider.requests[:after]):
            held.release()
            gate.wait()
        return task_model(body["messages"])

    provider.script = script
    return held, gate


def test_a_frame_gets_a_proved_prompt_and_its_predictions(job, provider, tmp_path, monkeypatch):
    frame = pandas.DataFrame(ROWS * 2).assign(text=lambda it: it.index.astype(str) + it.text)
    assert lathe.plan(frame, **job).rows.test == 24 and not provider.requests
    result = lathe.optimize(frame, **job, search={"strategy": "examples"})
    assert (result.test.verdict, result.test.best, result.diff().verdict) == ("improved", 1, "ship")
    assert result.messages(frame.iloc[0])[-1]["content"].endswith(ROWS[0]["text"])
    assert lathe.get_run(result.id[:8]).to_dict() == result.to_dict()
    cells = result.to_pandas()
    assert cells.split.value_counts().to_dict() == {"selection": 24, "test": 24}
    assert (cells.decision == cells.label).all()

    # A result finds its store from any folder.
    monkeypatch.chdir(tmp_path.parent)
    assert "Improved by 75.0 points" in result.report()
    shuffled = frame.sample(frac=1, random_state=0).set_index(frame.index % 7)
    answered = result.apply(shuffled.drop(columns="label"))
    assert answered.prediction.equals(shuffled.label) and answered.error.isna().all()
    assert result.apply(iter(ROWS[1:2])) == [ROWS[1] | {"prediction": "billing", "error": None}]

    result.save(tmp_path / "tickets.json")
    route = lathe.load(tmp_path / "tickets.json")
    assert [route(text="what about my parcel?"), route(frame.iloc[2])] == ["shipping", "refund"]
    with pytest.raises(lathe.InvalidRequest, match=r"^rows.jsonl: .*text"):
        route(body="what about my parcel?")


@pytest.mark.parametrize("labels", [[0, 1], [False, True], [["a"], ["a", "b"]]])
def test_predictions_have_the_type_of_the_labels(job, provider, labels):
    frame = pandas.DataFrame({"text": [f"Row {at}" for at in range(10)], "label": labels * 5})
    provider.script = lambda body: json.dumps(
        {"label": labels[int(body["messages"][-1]["content"].split()[1]) % 2]}
    )
    output = {"field": "label", "values": "dataset"}
    result = lathe.evaluate(frame, **job | {"prompt": {"text": "{{text}}"}}, output=output)
    assert result.to_pandas().decision.equals(frame.label)
    assert result.apply(frame).prediction.equals(frame.label)
    result.save("rows.json")
    assert lathe.load("rows.json").apply(frame).prediction.equals(frame.label)


def test_dates_missing_values_and_numpy_types_are_read(job, provider):
    frame = pandas.DataFrame(
        {
            "day": pandas.to_datetime(["2030-01-02 00:00", None, "2030-01-02 03:04"]),
            "count": [1, numpy.nan, 3],
            "share": numpy.array([0.1, 0.2, numpy.inf], dtype="float32"),
            "flag": pandas.array([True, pandas.NA, False]),
            "tags": [numpy.array([1, 2]), {"b", "a"}, {1: numpy.datetime64("NaT", "ns")}],
            "other": [decimal.Decimal("1.10"), datetime.date(2030, 1, 2), numpy.int64(2**60)],
            "label": pandas.Categorical(["a", "b", "a"]),
        },
        index=pandas.Index(["x", "y", "z"], name="key"),
    )
    provider.script = lambda _: "a"
    text = "|".join(f"{{{{{it}}}}}" for it in ["key", *frame.columns[:-1]])
    result = lathe.evaluate(frame, **job | {"prompt": {"text": text}})
    assert sorted(it["messages"][0]["content"] for it in provider.requests) == [
        "x|2030-01-02|1|0.1|true|[1,2]|1.10",
        'y|||0.2||["a","b"]|2030-01-02',
        'z|2030-01-02T03:04:00|3|inf|false|{"1":null}|1152921504606846976',
    ]
    assert result.metrics.accuracy == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        (ROWS, {"serach": {"max_rounds": 1}}, '^serach: unknown key; did you mean "search"'),
        (ROWS, {"prompt": {"text": "{{txt}}"}}, "^prompt.text: "),
        (ROWS, {"dataset": "rows.csv"}, "^dataset: give a dict"),
        ([], {}, "^rows.jsonl has no rows"),
        (["a"], {}, "^row 1 is a str"),
        ([{"text": b"a"}], {}, "^row 1: bytes are no text"),
        (pandas.DataFrame([[1, 2]], columns=["a", "a"]), {}, 'two columns are named "a"'),
        ("missing.csv", {}, "missing.csv"),
    ],
)
def test_bad_input_is_refused_with_its_cause(job, provider, rows, changes, message):
    with pytest.raises(lathe.InvalidRequest, match=message):
        lathe.evaluate(rows, **job | changes)
    assert not provider.requests


def test_a_spent_budget_and_a_failure_are_raised(job, provider):
    with pytest.raises(lathe.BudgetSpent, match="higher `budget`") as raised:
        lathe.evaluate(ROWS, **job, budget={"max_calls": 10})
    result = lathe.evaluate(ROWS, **job, budget={"max_calls": 100})
    assert (result.id, len(provider.requests)) == (raised.value.run.id, len(ROWS))

    provider.script = lambda _: None
    with pytest.raises(lathe.RunError, match="no"):
        lathe.evaluate(ROWS, **job, fresh=True)


def test_a_job_is_guessed(job):
    guessed = lathe.guess(ROWS)
    assert guessed["dataset"] == {"expected": "label"} and "{{text}}" in guessed["prompt"]["text"]
    assert lathe.plan(ROWS, **guessed, model=job["model"], eval=True).total.calls.most == len(ROWS)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_program_that_ends_stops_its_run_and_the_same_call_goes_on(job, provider, ending):
    held, gate = hold(provider, after=10)
    # A shell's background job inherits that interrupts are ignored.
    code = "import json, lathe, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    code += f"lathe.evaluate({ROWS!r}, **json.loads({json.dumps(job)!r}))"
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=subprocess.PIPE, text=True
    ) as program:
        assert held.acquire(timeout=60) and held.acquire(timeout=60)
        (child,) = Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text().split()
        program.send_signal(ending)
        # After a kill it is the next line of progress that finds its reader gone.
        assert ending == signal.SIGKILL or any("Stopping" in line for line in program.stderr)
        provider.script = lambda body: time.sleep(0.2) or task_model(body["messages"])
        gate.set()
        assert program.wait(60) == -ending
    deadline, state = time.monotonic() + 60, Path(f"/proc/{child}/stat")
    while os.path.exists(f"/proc/{child}/exe"):
        assert time.monotonic() < deadline, state.read_text()
        time.sleep(0.01)
    assert len(provider.requests) < len(ROWS)

    provider.script = lambda body: task_model(body["messages"])
    assert lathe.evaluate(ROWS, **job).usage.calls == len(provider.requests) == len(ROWS)


def test_the_example_notebook_runs(job, provider, tmp_path, monkeypatch):
    provider.script = nearest_example
    monkeypatch.setenv("LOCAL_MODEL_URL", provider.url)
    (tmp_path / "tickets.csv").symlink_to(EXAMPLES / "support/tickets.csv")
    notebook = nbformat.read(EXAMPLES / "support/tickets.ipynb", as_version=4)
    pages = []

    class Watching(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            pages.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, cell, index)

    Watching(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("<progress max=" in page for page in pages)
    assert any(page.startswith("<iframe sandbox") and "Improved by" in page for page in pages)
    assert any("<th>prediction</th>" in page for page in pages)
