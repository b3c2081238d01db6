"""Promptlathe from Python.

`optimize` and `evaluate` take rows to a result in one call. `Client` is for a server's control
plane, `Session` for an external optimiser, and `serve_agent` for a program whose prompts are to be
improved.
"""

from lathe.agent import Call, ModelError, serve_agent
from lathe.calls import evaluate, get_run, guess, load, optimize, plan
from lathe.client import Client
from lathe.errors import (
    BudgetSpent,
    InvalidRequest,
    LatheError,
    QuotaSpent,
    RunError,
    RunFailed,
    RunStopped,
)
from lathe.results import Bundle, Record, Result
from lathe.session import Candidate, Session

__all__ = [
    "BudgetSpent",
    "Bundle",
    "Call",
    "Candidate",
    "Client",
    "InvalidRequest",
    "LatheError",
    "ModelError",
    "QuotaSpent",
    "Record",
    "Result",
    "RunError",
    "RunFailed",
    "RunStopped",
    "Session",
    "evaluate",
    "get_run",
    "guess",
    "load",
    "optimize",
    "plan",
    "serve_agent",
]
