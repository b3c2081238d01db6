"""DSPy's `KNNFewShot` on its own prompts, since it is no search that `lathe compare` can host."""

import os
from typing import Literal

# LiteLLM would otherwise fetch a list of prices.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

import dspy
from tasks import Task

K = 8


def accuracy(task: Task, url: str, model: str, embedder: str) -> float:
    """The neighbours come from all of the task's rows. DSPy's cache lets it go on after a stop."""
    server = {"api_base": url, "api_key": "none"}
    # DSPy would otherwise use the Responses API, which local servers have only in part.
    lm = dspy.LM(f"openai/{model}", model_type="chat", temperature=0, max_tokens=32, **server)
    dspy.configure(lm=lm, adapter=dspy.JSONAdapter())
    labels = tuple(sorted({row["answer"] for row in task.rows}))
    fields = {
        "text": (str, dspy.InputField()),
        "answer": (Literal[labels], dspy.OutputField()),
    }
    student = dspy.Predict(dspy.Signature(fields, "Classify the customer's message."))
    program = dspy.KNNFewShot(
        K,
        [dspy.Example(**row).with_inputs("text") for row in task.rows],
        dspy.Embedder(f"openai/{embedder}", **server),
        max_bootstrapped_demos=0,
        max_labeled_demos=K,
    ).compile(student)

    def is_right(row: dict[str, str]) -> bool:
        try:
            return bool(program(text=row["text"]).answer == row["answer"])
        except (dspy.utils.exceptions.AdapterParseError, ValueError):
            return False

    return sum(map(is_right, task.test)) / len(task.test)
