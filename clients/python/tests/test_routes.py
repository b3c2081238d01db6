"""A route, called by OpenAI's own package."""

import re

import openai
import pytest
from conftest import ROWS, served


@pytest.fixture
def gpt(project):
    project.write_job()
    project.lathe("deploy", project.lathe("eval")["id"], "--route=support")
    with served(project):
        url = re.search(r"routes at (\S+)", (project.folder / "serve.log").read_text())[1]
        yield openai.OpenAI(base_url=url, api_key="-", _strict_response_validation=True)


def test_it_is_called_whole_and_as_a_stream_and_sends_what_was_measured(project, gpt):
    measured = list(project.provider.requests)
    messages = [{"role": "user", "content": ROWS[0]["text"]}]
    reply = gpt.chat.completions.create(model="support", messages=messages, temperature=2)
    with gpt.chat.completions.stream(
        model="support", messages=messages, stream_options={"include_usage": True}
    ) as stream:
        streamed = stream.get_final_completion()

    assert streamed.choices[0].message.content == reply.choices[0].message.content == reply.decision
    assert streamed.usage.total_tokens == reply.usage.total_tokens == 110
    assert project.provider.requests[-1] == project.provider.requests[-2] in measured
    assert [model.id for model in gpt.models.list()] == ["support"]
    assert gpt.post("/feedback", body={"id": reply.id, "score": 1}, cast_to=object)["stored"]


def test_errors_are_the_packages_own(gpt):
    with pytest.raises(openai.NotFoundError, match="no route"):
        gpt.chat.completions.create(model="other", messages=[])
    with pytest.raises(openai.BadRequestError) as refusal:
        gpt.chat.completions.create(model="support", messages=[])
    assert refusal.value.param == "messages"
