"""The proxy by which a worker serves the job's model to an agent or a method."""

import json
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any


def chat(
    base_url: str, key: str, body: Mapping[str, Any], error_of: Callable[[int], type[Exception]]
) -> str:
    """The reply's text. A refusal is raised as what `error_of` gives for its status."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    url = f"{base_url}/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    # The address is on loopback, which an HTTP proxy from the environment could not reach.
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(request) as response:
            return str(json.load(response)["choices"][0]["message"]["content"])
    except urllib.error.HTTPError as refusal:
        raise error_of(refusal.code)(json.load(refusal)["error"]["message"]) from None
