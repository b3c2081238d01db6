"""`lathe mcp`, with the protocol's own client; and one job through every face."""

import asyncio
import csv
import html
import json
import re
import subprocess
import urllib.parse
import urllib.request

import mcp
import pytest
from conftest import LATHE, ROWS, nearest_example

import lathe


@pytest.fixture
def settings(project, provider):
    provider.script = nearest_example
    with (project.folder / "tickets.csv").open("w", newline="") as file:
        rows = [[f"{at}. {row['text']}", row["label"]] for at, row in enumerate(ROWS * 2)]
        csv.writer(file).writerows([["text", "label"], *rows])
    return ["model.name=apprentice", f"model.base_url={provider.url}"]


class Agent:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, **arguments):
        answer = await self.client.call_tool(tool, arguments)
        assert not answer.is_error and len(answer.content[0].text) < 15_000, answer.content
        return answer.structured_content

    async def refusal(self, tool, **arguments):
        answer = await self.client.call_tool(tool, arguments)
        assert answer.is_error, answer.content
        return answer.content[0].text

    async def finish(self, **arguments):
        run = await self.call("start_run", **arguments)
        return await self.call("get_run", id=run["id"], wait_seconds=120)


def with_agent(project, work, *flags):
    async def session():
        server = {"args": ["mcp", *flags], "cwd": project.folder, "env": project.env}
        async with mcp.Client(mcp.StdioServerParameters(command=str(LATHE), **server)) as client:
            return await work(Agent(client))

    return asyncio.run(session())


def test_a_csv_file_is_taken_to_a_verdict(project, provider, settings):
    async def work(agent):
        tools = {tool.name: tool for tool in (await agent.client.list_tools()).tools}
        assert len(tools) == 9 and all(tool.description for tool in tools.values())
        assert await agent.call("list_runs") == {"runs": []}
        guess = await agent.call("guess_job", data="tickets.csv")
        assert (guess["expected"], guess["rows"]) == ("label", 80)
        assert "exists" in await agent.refusal("guess_job", data="tickets.csv")
        assert (await agent.call("plan_run", set=settings))["calls"]["least"] == 48
        assert "needs a budget" in await agent.refusal("start_run", set=settings)
        command = "judge=[{name='a', command=['touch', 'ran']}]"
        assert "only in the job file" in await agent.refusal(
            "start_run", set=[command], max_calls=9
        )
        assert "name a file" in await agent.refusal("plan_run", job="-")
        assert not provider.requests

        stopped = await agent.finish(set=settings, max_calls=10)
        run = await agent.finish(set=settings, max_calls=1000)
        assert (stopped["reason"], stopped["id"]) == ("budget", run["id"])
        assert (run["test"]["verdict"], run["calls"]) == ("improved", len(provider.requests))
        assert (await agent.call("diff_runs", baseline=run["id"]))["verdict"] == "ship"
        exported = await agent.call("export_version", id=run["id"])
        assert json.loads(exported["text"])[-1] == {"role": "user", "content": "{{text}}"}
        await agent.call("export_version", id=run["id"], format="bundle", out="best.json")
        assert "name a new file" in await agent.refusal(
            "export_version", id=run["id"], out="best.json"
        )

        baseline, rows = await agent.finish(set=settings, kind="experiment", max_calls=80), []
        page = {"next_page": ""}
        while "next_page" in page:
            page = await agent.call("list_errors", id=baseline["id"], page=page["next_page"])
            rows += [row["row"] for row in page["rows"]]
        assert len(set(rows)) == len(rows) == 60
        assert "completed" in await agent.refusal("stop_run", id=run["id"])

    with_agent(project, work)
    assert (project.folder / "lathe.seen").exists()


def in_a_browser(project, provider, *flags):
    """Sends the two forms with only a model filled in, and waits for their run."""

    def post(path, body, headers):
        return opener.open(urllib.request.Request(url + path, body.encode(), headers))

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [LATHE, "ui", "--http", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, cwd=project.folder, env={}, stdout=subprocess.PIPE) as ui:
        try:
            url = ui.stdout.readline().decode().strip()
            part = 'Content-Disposition: form-data; name="file"; filename="tickets.csv"'
            body = (
                f"--e\r\n{part}\r\n\r\n{(project.folder / 'tickets.csv').read_text()}\r\n--e--\r\n"
            )
            page = (
                post("/new", body, {"Content-Type": "multipart/form-data; boundary=e"})
                .read()
                .decode()
            )
            fields = re.findall(r'<input (?:type="hidden" )?name="(.+?)" value="(.*?)"', page)
            fields += re.findall(r'<textarea name="(.+?)".*?>\n(.*?)</textarea>', page, re.DOTALL)
            form = {name: html.unescape(value) for name, value in fields}
            form |= {"expected": "label", "inputs": "text", "step": "start"}
            form |= {"model.name": "apprentice", "model.base_url": provider.url}
            run = post("/new/job", urllib.parse.urlencode(form), {}).url.rsplit("/", 1)[1]
            return project.lathe("watch", run, *flags)
        finally:
            ui.terminate()


def test_every_face_gives_the_same_run(project, provider, settings, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("LATHE_BINARY", str(LATHE))
    project.lathe("init", "tickets.csv")
    job = lathe.guess("tickets.csv") | {"model": {"name": "apprentice", "base_url": provider.url}}
    flags = [f"--set={it}" for it in settings]
    faces = [
        lambda store: project.lathe("run", *flags, "--data-dir", store),
        lambda store: lathe.optimize(
            "tickets.csv", **job, name="tickets", data_dir=store
        ).to_dict(),
        lambda store: in_a_browser(project, provider, "--data-dir", store),
        lambda store: with_agent(
            project, lambda agent: agent.finish(set=settings, max_calls=999), "--data-dir", store
        ),
    ]
    assert len({face("shared")["id"] for face in faces}) == 1

    # Each in a store of its own, so that none can be handed another's result.
    scores = set()
    for at, face in enumerate(faces):
        (project.folder / "lathe.seen").unlink(missing_ok=True)
        test = face(f"own-{at}")["test"]
        scores.add(tuple(test[key] for key in ["verdict", "baseline", "best", "low", "high"]))
    assert [it[0] for it in scores] == ["improved"]
