"""Runs `gepa.optimize` once for each job on standard input, against the world of `gepa.rs`."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch

Candidate = dict[str, str]
Records = Mapping[str, Sequence[Mapping[str, Any]]]


def tell(message: object) -> None:
    print(json.dumps(message), flush=True)


def ask(message: object) -> Any:
    tell(message)
    return json.loads(sys.stdin.readline())


class World:
    """GEPA's adapter, and its logger. A row is its number."""

    def __init__(self, train: int) -> None:
        self.train = train
        self.calls = 0
        # How many calls had been made when each text had its score on selection.
        self.scored_at: dict[str, int] = {}

    def evaluate(
        self, batch: list[int], candidate: Candidate, capture_traces: bool = False
    ) -> EvaluationBatch[int, int]:
        reply = ask({"score": {"text": candidate["prompt"], "rows": batch}})
        self.calls = reply["calls"]
        if batch[0] >= self.train:
            self.scored_at.setdefault(candidate["prompt"], self.calls)
        scores = [float(right) for right in reply["right"]]
        return EvaluationBatch(batch, scores, batch if capture_traces else None)

    def make_reflective_dataset(
        self,
        candidate: Candidate,
        eval_batch: EvaluationBatch[int, int],
        components_to_update: list[str],
    ) -> Records:
        return {"prompt": [{"row": row} for row in eval_batch.outputs]}

    def propose_new_texts(
        self, candidate: Candidate, reflective_dataset: Records, components_to_update: list[str]
    ) -> Candidate:
        rows = [record["row"] for record in reflective_dataset["prompt"]]
        return {"prompt": ask({"rewrite": {"text": candidate["prompt"], "rows": rows}})}

    def log(self, message: str) -> None:
        pass


def search(job: dict[str, Any]) -> list[tuple[int, str]]:
    """Each text that GEPA would have returned at some time, with the calls made by then."""
    train, tuning = job["train"], job["tuning"]
    world: Any = World(train)
    result: Any = gepa.optimize(
        seed_candidate={"prompt": job["baseline"]},
        trainset=list(range(train)),
        valset=list(range(train, train + job["selection"])),
        adapter=world,
        logger=world,
        reflection_minibatch_size=tuning["minibatch"],
        candidate_selection_strategy=tuning["parents"],
        stop_callbacks=lambda gepa_state: bool(world.calls >= job["budget"]),
        seed=job["seed"],
    )
    bests, top = [(0, job["baseline"])], result.val_aggregate_scores[0]
    for candidate, score in zip(result.candidates, result.val_aggregate_scores, strict=True):
        if score > top:
            top = score
            bests.append((world.scored_at[candidate["prompt"]], candidate["prompt"]))
    return bests


if __name__ == "__main__":
    while line := sys.stdin.readline():
        tell({"done": {"bests": search(json.loads(line))}})
