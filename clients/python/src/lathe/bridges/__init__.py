"""Other optimisers as methods of `lathe compare`. Each module is a command."""

from collections.abc import Sequence

from lathe import Candidate, InvalidRequest, Session
from lathe.v1.method_pb2 import RowResult


def score_rewrite(
    session: Session, candidate: Candidate, rows: Sequence[str], *, traces: bool
) -> list[RowResult]:
    """Text that cannot be a prompt scores 0, so that the optimiser drops it and goes on."""
    try:
        return session.score(candidate, rows, traces=traces)
    except InvalidRequest as refusal:
        return [RowResult(score=0, feedback=str(refusal)) for _ in rows]
