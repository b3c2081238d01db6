"""Promptlathe from Python.

`Client` is for the control plane, `Session` for an external optimiser, and `serve_agent` for a
program whose prompts are to be improved.
"""

from lathe._rpc import InvalidRequest, LatheError, QuotaSpent
from lathe.agent import Call, ModelError, serve_agent
from lathe.client import Client
from lathe.session import Candidate, Session

__all__ = [
    "Call",
    "Candidate",
    "Client",
    "InvalidRequest",
    "LatheError",
    "ModelError",
    "QuotaSpent",
    "Session",
    "serve_agent",
]
