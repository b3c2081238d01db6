"""An agent of two steps: say what the customer wants, then pick a queue for that."""

import json

import lathe

QUEUE = {"enum": ["billing_issue", "login_help"]}
SCHEMA = {"type": "object", "properties": {"queue": QUEUE}, "required": ["queue"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "queue", "schema": SCHEMA}}


def route(call: lathe.Call) -> str:
    wish = call.ask("summarise", call.input["text"])
    return str(json.loads(call.ask("route", wish, response_format=FORMAT))["queue"])


if __name__ == "__main__":
    lathe.serve_agent(route)
