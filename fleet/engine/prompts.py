"""What a model is asked."""

import json
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from fleet.engine.population import Choice, Program
from fleet.engine.tuner import BLOCK_END, BLOCK_START
from portal.text import shorten

FEEDBACK_LENGTH = 2000
# The score and the error are given apart, and a timing would make the same seed give different prompts.
_UNSHOWN_METRICS = {"combined_score", "validity", "error_info", "cost_time"}


def describe_evaluation(error: str, feedback: str, metrics: Mapping[str, Any]) -> str:
    shown = {name: value for name, value in metrics.items() if name not in _UNSHOWN_METRICS}
    parts = [error, feedback, json.dumps(shown, ensure_ascii=False, sort_keys=True) if shown else ""]
    return "\n".join(shorten(part, FEEDBACK_LENGTH) for part in parts if part)


def user_prompt(choice: Choice, filename: str) -> str:
    """The program to improve comes last, where models attend most."""
    language = {".py": "python"}.get(suffix := posixpath.splitext(filename)[1], suffix.lstrip("."))
    request = (
        "Write a changed version of the last program below that scores higher. "
        "Answer with the whole file in one fenced code block."
    )
    if BLOCK_START in choice.parent.text:
        request += f" Change only what lies between {BLOCK_START} and {BLOCK_END}, and keep both lines."
    sections = [request, *[_present("Another program", example, language) for example in choice.examples]]
    if choice.last_failure:
        sections.append(f"## The latest attempt was invalid\n{choice.last_failure}")
    sections.append(_present("The program to improve", choice.parent, language))
    return "\n\n".join(sections)


def idea_prompt(choice: Choice, prologue: str, epilogue: str) -> str:
    """Laid out as IdeaSearch does, so that a prompt works alike here and on a station. Scores are in full."""
    parts = [prologue, "Example Section\n"]
    for place, idea in enumerate([choice.parent, *choice.examples], 1):
        score = "invalid" if idea.score is None else repr(idea.score)
        parts.append(f"[Example {place}]\nContent: \n{idea.text}\nScore\uff1a{score}\n")
        if idea.feedback:
            parts.append(f"Info\uff1a{idea.feedback}\n")
    return "".join([*parts, epilogue])


def _present(title: str, program: Program, language: str) -> str:
    verdict = "It is invalid." if program.score is None else f"Score: {program.score!r}"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", program.text))])
    lines = [f"## {title}", verdict, program.feedback, f"{fence}{language}", program.text.rstrip("\n"), fence]
    return "\n".join(line for line in lines if line)
