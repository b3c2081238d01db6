"""GEPA, with its own defaults: `python -m lathe.bridges.gepa`."""

import argparse
import contextlib
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, GEPAAdapter
from gepa.core.state import GEPAState

from lathe import Candidate, LatheError, QuotaSpent, Session
from lathe.bridges import score_rewrite
from lathe.v1.method_pb2 import RowResult

CHECKPOINT = "gepa_state.bin"


class Adapter(GEPAAdapter[str, RowResult, str]):
    """Has GEPA's rollouts run as cells. Its examples are the ids of rows."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def evaluate(
        self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[RowResult, str]:
        entries = score_rewrite(self._session, Candidate(candidate), batch, traces=capture_traces)
        figures = [dict(entry.judges) for entry in entries]
        return EvaluationBatch(
            outputs=[entry.reply for entry in entries],
            scores=[entry.score for entry in entries],
            trajectories=entries if capture_traces else None,
            objective_scores=figures if any(figures) else None,
        )

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[RowResult, str],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        records = [
            {
                "Inputs": dict(sorted(entry.fields.items())),
                "Generated Outputs": entry.reply,
                "Feedback": entry.feedback,
            }
            for entry in eval_batch.trajectories or []
        ]
        return dict.fromkeys(components_to_update, records)


class Search:
    def __init__(self, session: Session, folder: Path, minibatch: int) -> None:
        self._session, self._folder, self._minibatch = session, folder, minibatch
        self._best = session.baseline
        self._refusal: LatheError | None = None

    def run(self) -> Candidate:
        session = self._session
        # Within a run, replaying is exact. A checkpoint lacks the generator's state.
        if session.task.resumed:
            (self._folder / CHECKPOINT).write_bytes(zlib.decompress(session.task.state))
        with contextlib.suppress(QuotaSpent):
            optimize(
                seed_candidate=session.baseline,
                trainset=session.train,
                valset=session.selection,
                adapter=Adapter(session),
                reflection_lm=self._reflect,
                reflection_minibatch_size=self._minibatch,
                stop_callbacks=self._is_over,
                run_dir=str(self._folder),
                seed=session.task.seed,
            )
            if self._refusal:
                raise self._refusal
        with contextlib.suppress(FileNotFoundError, LatheError):
            session.save(zlib.compress((self._folder / CHECKPOINT).read_bytes()))
        return Candidate(self._best)

    def _reflect(self, prompt: str | list[dict[str, Any]]) -> str:
        try:
            return self._session.chat(prompt)
        except LatheError as refusal:
            # GEPA would swallow it, and spend the quota on iterations that cannot propose.
            self._refusal = refusal
            raise

    def _is_over(self, gepa_state: GEPAState[Any, Any]) -> bool:
        """GEPA asks only between iterations, so this leaves room for a whole one."""
        scores = gepa_state.program_full_scores_val_set
        self._best = gepa_state.program_candidates[scores.index(max(scores))]
        iteration = 2 * self._minibatch + len(self._session.selection)
        is_spent = gepa_state.total_num_evals + iteration > self._session.task.quota
        return is_spent or self._refusal is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minibatch", type=int, default=3, help="training rows a reflection")
    minibatch = parser.parse_args().minibatch
    session = Session("gepa", version("gepa"))
    with tempfile.TemporaryDirectory() as folder:
        session.choose(Search(session, Path(folder), minibatch).run())


if __name__ == "__main__":
    main()
