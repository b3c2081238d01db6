"""What lathe sends, and what its fakes answer, held to the vendors' own packages."""

import json
import subprocess
from collections.abc import Iterator

import anthropic
import openai
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from conftest import LATHE, PROMPT, Project, toml
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import ConfigDict, TypeAdapter, ValidationError

KEY = "sk-test-0123456789"
HELLO = [{"role": "user", "content": "Hello"}]
PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQG"
    "AhKmMIQAAAABJRU5ErkJggg=="
)
#: Each protocol's path, the type of its requests, and the members that the jobs must bring about.
PROTOCOLS = {
    "chat": (
        "/v1/chat/completions",
        CompletionCreateParamsNonStreaming,
        "prompt_cache_breakpoint prompt_cache_options prompt_cache_key json_schema image_url "
        "max_completion_tokens reasoning_effort tool_calls tool_call_id",
    ),
    "responses": (
        "/v1/responses",
        ResponseCreateParamsNonStreaming,
        "prompt_cache_breakpoint prompt_cache_options json_schema input_image max_output_tokens "
        "effort encrypted_content function_call_output",
    ),
    "anthropic": (
        "/v1/messages",
        MessageCreateParamsNonStreaming,
        "cache_control json_schema base64 effort disabled signature tool_result",
    ),
}


@pytest.fixture
def vendors(tmp_path):
    with open(tmp_path / "requests.jsonl", "w") as log:
        command = [LATHE.with_name("fake-vendors")]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
        ) as server:
            server.url = server.stdout.readline().decode().strip()
            yield server


def requests_of_every_kind(folder, vendors, protocol):
    project = Project(folder, vendors)
    project.env["PROVIDER_KEY"] = KEY
    model = {"name": "gpt-6-luna", "api": protocol}
    if protocol == "anthropic":
        model = {"name": "claude-haiku-5-5", "provider": "anthropic"}
    (folder / "images.jsonl").write_text(json.dumps({"text": PIXEL, "label": "account"}))
    (folder / "pay.txt").write_text("total / 0")
    job = {
        "dataset": project.job["dataset"],
        "prompt": {"text": PROMPT, "system": "Think about the topic. " * 200},
        "output": {"field": "label", "values": "dataset"},
        "model": {**project.job["model"], **model, "reasoning_effort": "low"},
        "search": {"max_rounds": 1},
        "budget": {"max_cost": 100},
    }
    (folder / "lathe.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in job.items()))

    for strategy in ["reflect", "examples"]:
        project.lathe("run", f"--set=search.strategy={strategy}")
    images = ["--set=dataset.path=images.jsonl", '--set=output.values=["account", "billing"]']
    project.lathe("eval", *images, "--set=model.reasoning_effort=none")
    # Chat takes tools only from a model that does not think.
    no_thinking = ["--set=model.reasoning_effort=none"] if protocol == "chat" else []
    project.lathe("fuse", "Sound?", "--profile=validate", "--evidence=pay.txt", *no_thinking)
    lines = (folder / "requests.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def exhausted(value):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: exhausted(member) for key, member in value.items()}
    return [exhausted(item) for item in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_vendors_types_accept_our_requests_and_our_fakes_replies(tmp_path, vendors, protocol):
    path, params, members = PROTOCOLS[protocol]
    requests = requests_of_every_kind(tmp_path, vendors, protocol)
    assert {request["path"] for request in requests} == {path}
    sent = json.dumps(requests)
    assert [member for member in members.split() if f'"{member}"' not in sent] == []

    options = {"api_key": KEY, "max_retries": 0, "timeout": 30, "_strict_response_validation": True}
    gpt = openai.OpenAI(base_url=vendors.url, **options)
    claude = anthropic.Anthropic(base_url=vendors.url.removesuffix("/v1"), **options)
    api = {"chat": gpt.chat.completions, "responses": gpt.responses, "anthropic": claude.messages}
    validator = TypeAdapter(list[params], config=ConfigDict(extra="forbid"))
    for body in (request["body"] for request in requests):
        assert exhausted(validator.validate_python([body])) == [body]
        assert api[protocol].create(**body).model == body["model"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_vendors_packages_read_a_batch_that_we_sent_to_our_fakes(tmp_path, vendors, protocol):
    project = Project(tmp_path, vendors)
    project.env["PROVIDER_KEY"] = KEY
    model = {"name": "gpt-6-luna", "api": protocol}
    if protocol == "anthropic":
        model = {"name": "claude-haiku-5-5", "provider": "anthropic"}
    job = project.job | {"model": project.job["model"] | model | {"batch": True}}
    (tmp_path / "lathe.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in job.items()))
    project.lathe("eval")

    options = {"api_key": KEY, "max_retries": 0, "timeout": 30, "_strict_response_validation": True}
    if protocol == "anthropic":
        claude = anthropic.Anthropic(base_url=vendors.url.removesuffix("/v1"), **options)
        [batch] = claude.messages.batches.list()
        replies = [line.result.message for line in claude.messages.batches.results(batch.id)]
        assert len(replies) == batch.request_counts.succeeded > 0
        request = {"model": "claude-haiku-5-5", "max_tokens": 9, "messages": HELLO}
        made = claude.messages.batches.create(requests=[{"custom_id": "a", "params": request}])
        assert claude.messages.batches.retrieve(made.id).processing_status == "ended"
    else:
        gpt = openai.OpenAI(base_url=vendors.url, **options)
        [batch] = gpt.batches.list()
        kind = ChatCompletion if protocol == "chat" else Response
        lines = map(json.loads, gpt.files.content(batch.output_file_id).text.splitlines())
        replies = [kind.model_validate(line["response"]["body"]) for line in lines]
        assert len(replies) == batch.request_counts.completed > 0
        line = {"custom_id": "a", "body": {"model": "gpt-6-luna", "messages": HELLO}}
        file = gpt.files.create(file=json.dumps(line).encode(), purpose="batch")
        made = gpt.batches.create(
            input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
        )
        assert gpt.batches.retrieve(made.id).status == "completed"


@pytest.mark.parametrize(
    "message",
    [{"role": "user", "content": "Hi", "seal": 1}, {"role": "user", "content": [{"type": "txt"}]}],
)
def test_the_types_refuse_what_the_protocol_does_not_have(message):
    validator = TypeAdapter(
        list[CompletionCreateParamsNonStreaming], config=ConfigDict(extra="forbid")
    )
    with pytest.raises(ValidationError):
        exhausted(validator.validate_python([{"model": "m", "messages": [message]}]))
