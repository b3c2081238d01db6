"""A plain function as an agent, whose model calls go through the proxy."""

import sys

from conftest import KEY, ROWS

AGENT = """
import os
import lathe
import openai

def route(call):
    print("noise")
    if "#7:" in call.input["text"]:
        raise KeyError("seven")
    assert call.model["api_key"] != os.environ["PROVIDER_KEY"]
    with open("pids", "a") as pids:
        print(os.getpid(), file=pids)
    call.ask("first", call.input["text"])
    client = openai.OpenAI(base_url=call.model["base_url"], api_key=call.model["api_key"])
    messages = [{"role": "user", "content": call.components["second"] + call.input["text"]}]
    try:
        reply = client.chat.completions.create(model="any", messages=messages)
    except openai.APIError:
        return "a guess"
    return reply.choices[0].message.content

lathe.serve_agent(route)
"""
ANSWERED = len(ROWS) - 1


def with_agent(project, **tables):
    (project.folder / "agent.py").write_text(AGENT)
    command = [sys.executable, "agent.py"]
    project.job |= {
        "agent": {"command": command, "revision": "1", "persistent": True, "concurrency": 2},
        "prompt": {"components": {"first": "Read it.", "second": "Sort it."}},
        **tables,
    }
    project.write_job()


def test_its_calls_are_metered_and_an_untouched_step_is_not_paid_for_again(project, provider):
    with_agent(project)
    run = project.lathe("eval")
    assert (run["cells"]["correct"], run["cells"]["failed"]) == (10, 1)
    calls = {line["role"]: line["usage"]["calls"] for line in run["ledger"]}
    assert calls["model"] == provider.calls("apprentice") == 2 * ANSWERED
    assert run["usage"]["cost_usd"] > 0 and run["cost_per_1000_usd"] > 0
    assert len(set((project.folder / "pids").read_text().split())) <= 2

    with project.spawn("export", run["id"], "--format", "jsonl") as export:
        cells = export.stdout.read().decode()
    assert "KeyError('seven') at agent.py:9" in cells and '"step":"first"' in cells
    assert KEY not in cells

    with_agent(project, prompt={"components": {"first": "Read it.", "second": "Sort it well."}})
    project.lathe("eval")
    assert provider.calls("apprentice") == 3 * ANSWERED


def test_a_budget_caps_them_and_a_refused_call_gives_no_score(project, provider):
    with_agent(project, budget={"max_calls": 31})
    run = project.lathe("eval", status=4)
    assert run["reason"] == "budget" and run["usage"]["calls"] <= 31

    run = project.lathe("resume", run["id"], "--max-calls", "1000")
    assert (run["cells"]["correct"], run["cells"]["failed"]) == (10, 1)
    assert provider.calls("apprentice") == 2 * ANSWERED
