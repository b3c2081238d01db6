"""An agent of two steps: say what the customer wants, then pick a queue for that."""

import lathe


def route(call: lathe.Call) -> str:
    wish = call.ask("summarise", call.input["text"])
    return call.ask("route", wish)


if __name__ == "__main__":
    lathe.serve_agent(route)
