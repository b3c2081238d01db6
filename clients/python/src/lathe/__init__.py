"""Promptlathe from Python: `Client` for the control plane, `Session` for an external optimiser."""

from lathe._rpc import InvalidRequest, LatheError, QuotaSpent
from lathe.client import Client
from lathe.session import Candidate, Session

__all__ = ["Candidate", "Client", "InvalidRequest", "LatheError", "QuotaSpent", "Session"]
