"""The tasks that methods are compared on. They were fixed before any strategy was tuned."""

import csv
import json
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Rows = list[dict[str, str]]

INTENTS = 6
#: 60 for train, 30 for selection and 96 for test.
ROWS = 186
SPLIT = {"train": 0.323, "selection": 0.161, "test": 0.516}
#: With all intents, these come from Banking77's own test file.
TEST_ROWS = 300


@dataclass
class Task:
    instruction: str
    rows: Rows
    #: If there are none, test is split off `rows`.
    test: Rows

    def job(self, folder: Path, name: str, seed: int) -> dict[str, Any]:
        """Writes the rows into `folder`, and returns the tables that all methods share."""
        dataset: dict[str, Any] = {"path": f"{name}.jsonl", "expected": "answer", "seed": seed}
        write(folder / dataset["path"], self.rows)
        if self.test:
            dataset |= {"test": f"{name}-test.jsonl", "overlap": "drop"}
            write(folder / dataset["test"], self.test)
        else:
            dataset["split"] = SPLIT
        return {
            "dataset": dataset,
            "prompt": {"system": self.instruction, "text": "{{text}}"},
            "output": {"field": "label", "values": "dataset"},
        }


def write(path: Path, rows: Rows) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def read(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        return [{"text": row["text"], "answer": row["category"]} for row in csv.DictReader(file)]


def classify(rows: Rows) -> str:
    intents = sorted({row["answer"] for row in rows})
    return f"Classify the customer's message as one of: {', '.join(intents)}."


def six_intents(banking77: Path, seed: int) -> Task:
    rng = random.Random(seed)
    by_intent: dict[str, Rows] = defaultdict(list)
    for row in read(banking77 / "train.csv"):
        by_intent[row["answer"]].append(row)
    intents = sorted(rng.sample(sorted(by_intent), INTENTS))
    rows = [row for intent in intents for row in rng.sample(by_intent[intent], ROWS // INTENTS)]
    return Task(classify(rows), rows, [])


def all_intents(banking77: Path, seed: int) -> Task:
    rows = read(banking77 / "train.csv")
    test = random.Random(seed).sample(read(banking77 / "test.csv"), TEST_ROWS)
    return Task(classify(rows), rows, test)
