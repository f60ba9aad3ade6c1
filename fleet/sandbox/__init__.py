"""Confined evaluation of foreign code. docs/sandbox.md describes the contract and the protections."""

from fleet.sandbox.environments import parse_requirements, python_for
from fleet.sandbox.machine import Protection, SandboxUnavailableError, protections
from fleet.sandbox.outcome import Outcome
from fleet.sandbox.slot import Slot
from fleet.sandbox.spec import Contract, Grants, Limits, Spec

__all__ = [
    "Contract",
    "Grants",
    "Limits",
    "Outcome",
    "Protection",
    "SandboxUnavailableError",
    "Slot",
    "Spec",
    "parse_requirements",
    "protections",
    "python_for",
]
