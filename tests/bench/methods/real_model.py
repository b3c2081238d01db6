"""`auto`, GEPA and DSPy on a slice of Banking77 and on one BBH task: `make compare-methods`.

Every method starts from one baseline with one output schema, and may evaluate as many rows as the
others. A dataset takes at most 984 calls to the task model: three searches of 200, and four
versions on 96 test rows.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from string import Template

INTENTS = 6
#: 60 for train, 30 for selection and 96 for test.
ROWS = 186

Rows = list[dict[str, str]]


def banking77(path: Path, rng: random.Random) -> tuple[Rows, str]:
    by_intent: dict[str, Rows] = defaultdict(list)
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            by_intent[row["category"]].append({"text": row["text"], "answer": row["category"]})
    intents = sorted(rng.sample(sorted(by_intent), INTENTS))
    rows = [row for intent in intents for row in rng.sample(by_intent[intent], ROWS // INTENTS)]
    return rows, f"Classify the customer's message as one of: {', '.join(intents)}."


def bbh(path: Path, rng: random.Random) -> tuple[Rows, str]:
    examples = rng.sample(json.loads(path.read_text(encoding="utf-8"))["examples"], ROWS)
    rows = [{"text": example["input"], "answer": example["target"]} for example in examples]
    answers = sorted({row["answer"] for row in rows})
    return rows, f"Answer the question with one of: {', '.join(answers)}."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lathe", type=Path, required=True, help="the binary")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the jobs and runs")
    parser.add_argument("--banking77", type=Path, help="its train.csv")
    parser.add_argument("--bbh", type=Path, help="one task's .json")
    parser.add_argument("--seed", type=int, default=0)
    args, flags = parser.parse_known_args()
    tasks = [(draw, path) for draw, path in [(banking77, args.banking77), (bbh, args.bbh)] if path]
    if not tasks:
        parser.error("give --banking77, --bbh or both")

    job = Template(Path(__file__).with_name("job.toml").read_text())
    args.out.mkdir(parents=True, exist_ok=True)
    status = 0
    for draw, path in tasks:
        name = f"{draw.__name__}-{path.stem}-{args.seed}"
        rows, instruction = draw(path, random.Random(args.seed))
        (args.out / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        values = {
            "name": name,
            "path": f"{name}.jsonl",
            "seed": args.seed,
            "instruction": instruction,
            "url": os.environ["LOCAL_MODEL_URL"],
            "python": sys.executable,
        }
        filled = job.substitute({key: json.dumps(value) for key, value in values.items()})
        (args.out / f"{name}.toml").write_text(filled)
        command = [args.lathe.resolve(), "compare", f"{name}.toml", *flags]
        status = subprocess.run(command, cwd=args.out, check=False).returncode or status
    return status


if __name__ == "__main__":
    sys.exit(main())
