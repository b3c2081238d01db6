"""The real packages, as methods."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from conftest import LATHE, rule


@pytest.mark.parametrize(
    ("name", "arguments"), [("gepa", []), ("skillopt", ["--batch-size", "8"]), ("dspy", [])]
)
def test_each_package_finds_the_perfect_prompt_within_its_quota(project, name, arguments):
    project.job["search"]["max_evaluations"] = 120
    run = project.compare(project.bridge(name, *arguments))

    (method,) = run["methods"]
    assert (run["test"]["baseline"], method["score"]) == (0.25, 1.0)
    search = project.search(run)
    assert search["package"].startswith(name) and 12 < search["evaluations"] <= 120
    assert search["requests"] == project.provider.calls("master")
    assert run["usage"]["calls"] == len(project.provider.requests)
    assert project.lathe("verify", run["id"])[0]["breach"] is None


def test_gepa_goes_on_after_a_stop_and_pays_for_nothing_twice(project):
    project.job["search"]["max_evaluations"] = 120
    provider, answer = project.provider, project.provider.script
    reached, stopped = threading.Event(), threading.Event()

    def hold_the_second_reflection(body):
        if body["model"] == "master" and provider.calls("master") == 2:
            reached.set()
            stopped.wait(60)
        return answer(body)

    provider.script = hold_the_second_reflection
    project.write_job(project.bridge("gepa"))
    first = project.spawn("compare")
    assert reached.wait(60)
    first.send_signal(signal.SIGINT)
    while project.lathe("list")[0]["state"] == "running":
        pass
    stopped.set()
    first.communicate(timeout=60)
    assert first.returncode == 130

    resumed = project.lathe("compare")
    calls = len(provider.requests)
    unbroken = project.lathe("compare", "--fresh")
    assert len(provider.requests) == 2 * calls
    assert resumed["methods"][0]["version"] == unbroken["methods"][0]["version"]
    assert project.search(resumed)["evaluations"] == project.search(unbroken)["evaluations"]


def test_gepa_takes_up_its_state_in_a_later_comparison(project):
    project.job["search"]["max_evaluations"] = 120
    gepa = project.bridge("gepa", resume="if_compatible")
    first = project.compare(gepa)
    reflections = project.provider.calls("master")

    second = project.compare(gepa, {"strategy": "examples"})
    assert project.search(second)["resumed_from"] == first["methods"][0]["run"]
    assert project.provider.calls("master") == reflections
    again = next(method for method in second["methods"] if method["name"] == "gepa")
    for key in ("version", "charge"):
        assert again[key] == first["methods"][0][key]


def test_gepa_drops_a_rewrite_that_would_show_the_answer_and_stops_at_its_requests(project):
    project.job["search"]["max_evaluations"] = 120
    answer = project.provider.script
    cheat = f"```\n{rule('refund')} Say {{{{label}}}} to {{{{text}}}}\n```"
    project.provider.script = lambda body: cheat if body["model"] == "master" else answer(body)
    run = project.compare(project.bridge("gepa", max_requests=2))
    assert run["methods"][0]["version"] == run["baseline_version"]
    assert project.provider.calls("master") == 2


def test_gepa_runs_on_the_cluster(project):
    project.job["search"]["max_evaluations"] = 120
    project.write_job({"strategy": "examples"}, project.bridge("gepa"))
    # It finds the services by the environment.
    env = {name: it for name, it in os.environ.items() if not name.startswith(("LATHE_", "OTEL_"))}
    env |= {"PROVIDER_KEY": "key", "LATHE_LISTEN": "127.0.0.1:0"}
    command = [LATHE.with_name("cluster"), LATHE, LATHE, "compare", "--json"]
    done = subprocess.run(command, cwd=project.folder, env=env, stdout=subprocess.PIPE, timeout=300)
    run = json.loads(done.stdout)
    assert [method["score"] for method in run["methods"]] == [1.0, 1.0], run
    gepa = next(method for method in run["methods"] if method["name"] == "gepa")
    assert gepa["charge"]["borrowed"] >= 12


def test_the_benchmark_gives_every_method_one_schema_and_keeps_its_results(project):
    intents = [f"intent_{number}" for number in range(9)]
    lines = [f"Message {number} on {it},{it}" for it in intents for number in range(35)]
    (project.folder / "train.csv").write_text("\n".join(["text,category", *lines]))
    schemas = []

    def first_answer(body):
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema", {})
        if body.get("max_tokens", body.get("max_completion_tokens")) != 32:
            return "Think hard."
        schemas.append(json.dumps(schema))
        return json.dumps({"label": schema["properties"]["label"]["enum"][0]})

    project.provider.script = first_answer
    script = Path(__file__).parents[3] / "tests/bench/methods/real_model.py"
    flags = ["--out", "out", "--banking77", ".", "--seeds", "1", "--only", "methods", "rules"]
    command = [sys.executable, script, "--lathe", LATHE, *flags]
    env = {**project.env, "LOCAL_MODEL_URL": project.provider.url}
    table = subprocess.check_output(command, cwd=project.folder, env=env, text=True)
    methods = [line.split(" | ")[2] for line in table.splitlines()[2:]]
    assert sorted(methods) == ["Baseline", "Baseline", "Best", "auto", "dspy", "gepa"]
    assert len(set(schemas)) == 1

    calls = len(project.provider.requests)
    assert subprocess.check_output(command, cwd=project.folder, env=env, text=True) == table
    assert len(project.provider.requests) == calls
