"""DSPy's BootstrapFewShotWithRandomSearch: `python -m lathe.bridges.dspy`.

DSPy chooses the worked examples. They are sent as any prompt's are, in the job's output format,
so that a comparison measures the choice and not two ways of laying a prompt out.
"""

import argparse
import random
from importlib.metadata import version
from typing import Any, Self

import dspy

from lathe import Candidate, LatheError, QuotaSpent, Session


class Cell(dspy.Predict):
    """A predictor whose input is the id of a row, and whose answer is that row's score."""

    def __init__(self, measure: "Measure") -> None:
        super().__init__("row -> score: float")
        self.measure = measure

    def candidate(self) -> Candidate:
        return Candidate(examples=[demo.row for demo in self.demos])

    def forward(self, row: str) -> Any:
        prediction = dspy.Prediction(score=self.measure(self.candidate(), row))
        if dspy.settings.trace is not None:
            dspy.settings.trace.append((self, {"row": row}, prediction))
        return prediction


class Measure:
    """Scores rows for every copy of the predictor, and remembers the best on all of selection."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._on_selection: dict[tuple[str, ...], dict[str, float]] = {}
        self.refusal: LatheError | None = None

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __call__(self, candidate: Candidate, row: str) -> float:
        session, examples = self._session, tuple(candidate.examples)
        try:
            if row.startswith("train/"):
                return session.score(candidate, [row])[0].score
            # DSPy asks row by row. All at once, the job's concurrency is put to use.
            if examples not in self._on_selection:
                scores = [entry.score for entry in session.score(candidate, session.selection)]
                self._on_selection[examples] = dict(zip(session.selection, scores, strict=True))
            return self._on_selection[examples][row]
        except LatheError as refusal:
            self.refusal = self.refusal or refusal
            raise

    def best(self) -> Candidate:
        totals = {examples: sum(it.values()) for examples, it in self._on_selection.items()}
        return Candidate(examples=max(totals, key=totals.__getitem__, default=()))


def search(session: Session, demos: int) -> Candidate:
    def examples(rows: list[str]) -> list[Any]:
        return [dspy.Example(row=row).with_inputs("row") for row in rows]

    # DSPy's own seeds are fixed, so the job's goes into the order of the rows.
    train = random.Random(session.task.seed).sample(session.train, len(session.train))
    measure = Measure(session)
    optimizer = dspy.BootstrapFewShotWithRandomSearch(
        metric=lambda example, prediction, trace=None: prediction.score,
        metric_threshold=1.0,
        max_labeled_demos=demos,
        num_candidate_programs=session.task.quota // len(session.selection),
        num_threads=1,
        max_errors=1,
    )
    try:
        optimizer.compile(
            Cell(measure), trainset=examples(train), valset=examples(session.selection)
        )
    except Exception as error:
        # DSPy raises an error of its own in place of the one that it met.
        if not isinstance(measure.refusal, QuotaSpent):
            raise (measure.refusal or error) from None
    return measure.best()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demos", type=int, default=16, help="worked examples in a prompt")
    demos = parser.parse_args().demos
    session = Session("dspy", version("dspy"))
    session.choose(search(session, demos))


if __name__ == "__main__":
    main()
