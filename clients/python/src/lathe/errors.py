"""What can go wrong. Each message is the one that the command line prints."""

from typing import Any


class LatheError(Exception):
    """A request was refused, or could not be answered."""


class InvalidRequest(LatheError):
    """The request is at fault. It has cost nothing."""


class QuotaSpent(LatheError):
    """The request does not fit what is left of the method's quota."""


class RunError(LatheError):
    """A run has ended short of its result. `run` is the run as it stands."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


class RunFailed(RunError):
    """The run has failed, or was cancelled."""


class RunStopped(RunError):
    """The run has stopped, and can go on without paying for anything twice."""


class BudgetSpent(RunStopped):
    """The run has stopped at its budget."""
