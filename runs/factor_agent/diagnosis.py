"""The rules that explain why a campaign accepts little."""

import enum
from dataclasses import dataclass

from runs.factor_agent import reasons
from runs.factor_agent.formats import LedgerLine


class Symptom(enum.IntFlag):
    """What happened to any version of a trial. Rules with equal counts are shown in this order."""

    unreadable_replies = enum.auto()
    known_collisions = enum.auto()
    accepted_collisions = enum.auto()
    coverage_refusals = enum.auto()
    graph_build_failures = enum.auto()
    below_threshold = enum.auto()


@dataclass(frozen=True)
class Rule:
    seen: str
    do: str
    above_count: int = 0
    above_percent: int = 0


RULES = {
    Symptom.unreadable_replies: Rule(
        "had a reply that could not be read",
        "Try another proposer model, or allow it longer output.",
        above_percent=20,
    ),
    Symptom.known_collisions: Rule(
        "resembled the known factor",
        "Aim the research directions elsewhere, or review the list of known factors.",
        above_count=5,
    ),
    Symptom.accepted_collisions: Rule(
        "resembled a factor already accepted in this run",
        "Some of this is normal. If it persists, vary the research directions.",
        above_count=5,
    ),
    Symptom.coverage_refusals: Rule(
        "had a value for too few stocks", "Look for gaps in the data fields they read.", above_percent=15
    ),
    Symptom.graph_build_failures: Rule(
        "had a graph that would not build",
        "Check the operator file, or try another proposer model.",
        above_percent=15,
    ),
    Symptom.below_threshold: Rule(
        "fell below the t threshold",
        "Nothing is broken: the ideas are too weak so far. Try more rounds or other ideas.",
        above_percent=50,
    ),
}


def symptoms(line: LedgerLine, resembled: set[str]) -> list[Symptom]:
    refusals = reasons.refusals(line)
    found = []
    if line.stage == "parse" or any(version.stage == "parse" for version in line.attempts):
        found.append(Symptom.unreadable_replies)
    if any(map(reasons.is_known, resembled)):
        found.append(Symptom.known_collisions)
    if any(map(reasons.accepted_round, resembled)):
        found.append(Symptom.accepted_collisions)
    if any(stage == "admission" and text.startswith("coverage ") for stage, text in refusals):
        found.append(Symptom.coverage_refusals)
    if any(text.startswith(("graph build failed", "graph build crashed")) for _, text in refusals):
        found.append(Symptom.graph_build_failures)
    if line.metrics and any(reasons.quoted_threshold(text) is not None for text in line.reasons):
        found.append(Symptom.below_threshold)
    return found
