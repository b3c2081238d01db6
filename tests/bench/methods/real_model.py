"""`make compare-methods`: our strategies and their peers, with real local models.

Each trial has a folder of its own under `--out`, with its job, its store and its result. One that
has its result is not run again, and one that was stopped goes on. The table is of all results.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tasks import all_intents, six_intents

MODEL, OPTIMIZER, EMBEDDER = "smollm2-360m", "smollm2-1.7b", "all-minilm"
INVOICES = Path(__file__).parents[3] / "examples/invoices"

Json = dict[str, Any]


class Trial:
    def __init__(self, args: argparse.Namespace, name: str, seed: int) -> None:
        self.args, self.name, self.seed = args, name, seed
        self.folder: Path = args.out / f"{name}-{seed}"
        self.url = os.environ["LOCAL_MODEL_URL"]

    def model(self) -> Json:
        model = {"name": MODEL, "base_url": self.url, "concurrency": self.args.concurrency}
        return model | {"temperature": 0, "max_output_tokens": 32, "timeout_seconds": 1800}

    def lathe(self, command: str, job: Json, optimizer: str = OPTIMIZER) -> Json:
        job = {
            "name": self.name,
            "model": self.model(),
            "optimizer": {"name": optimizer, "temperature": 0, "max_output_tokens": 600},
        } | job
        text = "".join(f"{key} = {inline(value)}\n" for key, value in job.items())
        (self.folder / "lathe.toml").write_text(text)
        arguments = [self.args.lathe.resolve(), command, "--json"]
        done = subprocess.run(arguments, cwd=self.folder, stdout=subprocess.PIPE, check=True)
        return dict(json.loads(done.stdout))

    def six(self) -> Json:
        return six_intents(self.args.banking77, self.seed).job(self.folder, "six", self.seed)

    def all(self) -> Json:
        return all_intents(self.args.banking77, self.seed).job(self.folder, "all", self.seed)


def inline(value: object) -> str:
    """As TOML, whose strings, numbers and booleans are JSON's."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {inline(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return json.dumps(value)


def methods(trial: Trial) -> Json:
    """Every method may evaluate 200 rows, and none retrieves."""
    peers = [
        {
            "name": it,
            "command": [sys.executable, "-m", f"lathe.bridges.{it}"],
            "timeout_seconds": 7200,
        }
        for it in ["gepa", "dspy"]
    ]
    search = {"max_evaluations": 200, "max_rounds": 12, "patience": 0}
    tables = {"search": search, "retrieval": {"k": 0}, "method": [{"strategy": "auto"}, *peers]}
    return trial.lathe("compare", trial.six() | tables)


def lexical(trial: Trial) -> Json:
    return trial.lathe("run", trial.all(), MODEL)


def embedded(trial: Trial) -> Json:
    return trial.lathe("run", trial.all() | {"retrieval": {"embedder": {"name": EMBEDDER}}}, MODEL)


def cheapest(trial: Trial) -> Json:
    """From the larger model with retrieved examples. Prices go by the models' sizes."""

    def priced(name: str, price: float) -> Json:
        # With no discount, a row's cost does not depend on what the server has in its cache.
        prices = {"input_price": price, "cache_read_price": price, "output_price": 4 * price}
        return {"name": name} | prices

    embedder = {"name": EMBEDDER, "input_price": 0.0023, "output_price": 0}
    job = trial.all() | {"retrieval": {"k": 8, "embedder": embedder}}
    # The small model finds the version to start from, which is quicker.
    first = trial.lathe("run", job | {"search": {"strategy": "retrieve", "max_rounds": 1}})
    job |= {
        "prompt": {"version": first["best"]["version"]},
        "model": trial.model() | priced(OPTIMIZER, 0.17),
        "alternative": [priced(MODEL, 0.036)],
        "search": {"minimize": "cost"},
    }
    return trial.lathe("run", job)


def knn(trial: Trial) -> Json:
    from knn import accuracy  # DSPy takes seconds to import.

    task = all_intents(trial.args.banking77, trial.seed)
    with contextlib.redirect_stdout(sys.stderr):  # It prints a line for each row.
        return {"accuracy": accuracy(task, trial.url, MODEL, EMBEDDER), "rows": len(task.test)}


def rules(trial: Trial) -> Json:
    return trial.lathe("run", trial.six() | {"search": {"strategy": "rules"}})


def rules_large(trial: Trial) -> Json:
    """The optimizer is the task model too, since the small one makes little of a definition."""
    model = trial.model() | {"name": OPTIMIZER}
    return trial.lathe("run", trial.six() | {"model": model, "search": {"strategy": "rules"}})


def revise(trial: Trial) -> Json:
    search = {"strategy": "revise", "max_rounds": 1}
    return trial.lathe("run", trial.six() | {"search": search}, trial.args.rewriter)


def invoices(trial: Trial) -> Json:
    job = tomllib.loads((INVOICES / "lathe.toml").read_text())
    job["dataset"] |= {"path": str(INVOICES / job["dataset"]["path"]), "seed": trial.seed}
    # The usual split would leave 18 rows for the test, and a verdict takes 20.
    job["dataset"]["split"] = {"train": 0.3, "selection": 0.2, "test": 0.5}
    job["model"] |= {"base_url": trial.url}
    del job["goal"]
    return trial.lathe("run", job | {"search": {"max_evaluations": 120}})


TRIALS: dict[str, Callable[[Trial], Json]] = {
    it.__name__: it
    for it in [methods, rules, rules_large, revise, lexical, embedded, knn, invoices, cheapest]
}


def lines(result: Json) -> Iterator[list[str]]:
    """For each method: its name, score, gain, verdict and calls before the test."""

    def percent(score: float) -> str:
        return f"{100 * score:.1f}%"

    def gain(it: Json) -> list[str]:
        gain, low, high = (f"{100 * it[key]:+.1f}" for key in ["gain", "low", "high"])
        return [f"{gain} ({low} to {high})", it["verdict"]]

    if "accuracy" in result:
        yield ["DSPy `KNNFewShot`", percent(result["accuracy"]), "", "", ""]
        return
    test = result["test"]
    yield ["Baseline", percent(test["baseline"]), "", "", ""]
    for it in result.get("methods", []):
        yield [
            it["name"],
            percent(it["score"]),
            *gain(it["over_baseline"]),
            str(it["charge"]["calls"]),
        ]
    if "best" in test:
        calls = sum(it["usage"]["calls"] for it in result["ledger"] if it["phase"] != "test")
        yield ["Best", percent(test["best"]), *gain(test), str(calls)]
        if test["neighbours"] is not None:
            yield ["The vote alone", percent(test["neighbours"]), "", "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lathe", type=Path, required=True, help="the binary")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the raw results")
    parser.add_argument("--banking77", type=Path, required=True, help="the folder of its two files")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--rewriter", default=OPTIMIZER, help="the optimizer of the trial revise")
    # More calls than the server has slots would push a prompt's start out of its cache.
    parser.add_argument("--concurrency", type=int, default=1, help="the server's slots")
    args = parser.parse_args()
    os.environ["DSPY_CACHEDIR"] = str(args.out / "dspy")

    table = [
        ["Trial", "Seed", "Method", "Score", "Gain, 95% interval", "Verdict", "Calls"],
        ["---"] * 7,
    ]
    for name in args.only:
        for seed in args.seeds:
            trial = Trial(args, name, seed)
            result = trial.folder / "result.json"
            if not result.exists():
                trial.folder.mkdir(parents=True, exist_ok=True)
                result.write_text(json.dumps(TRIALS[name](trial)))
            table += [[name, str(seed), *line] for line in lines(json.loads(result.read_text()))]
    print("\n".join(f"| {' | '.join(line)} |" for line in table))


if __name__ == "__main__":
    main()
