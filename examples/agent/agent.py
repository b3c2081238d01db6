"""A small agent: it routes a message by the rules in its prompt, and calls no model."""

import json
import sys


def route(rules: str, message: str) -> str:
    """Each rule is `queue: cue, cue`. The queue with the most cues in the message wins."""
    hits: dict[str, int] = {}
    for rule in rules.splitlines():
        queue, colon, cues = rule.partition(":")
        if colon:
            found = [cue for cue in cues.lower().split(",") if cue.strip() in message.lower()]
            hits[queue.strip()] = len(found)
    return max(hits, key=lambda queue: hits[queue])


if __name__ == "__main__":
    cell = json.load(sys.stdin)
    output = route(cell["prompt"], cell["input"]["text"])
    json.dump({"output": output, "usage": {"cost_usd": 0}}, sys.stdout)
