"""What a model is asked."""

import json
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from fleet.engine import blocks, diffs
from fleet.engine.programs import Choice, Edit, Program
from fleet.plan import Plan
from portal.text import shorten

FEEDBACK_LENGTH = 2000
# The score and the error are given apart, and a timing would make the same seed give different prompts.
_UNSHOWN_METRICS = {"combined_score", "validity", "error_info", "feedback", "cost_time", "private"}

_INTRODUCTION = "You are improving a program step by step. A higher score is better."
_TASKS = {
    Edit.DIFF: "Change the program above so that it scores higher.",
    Edit.REWRITE: "Write a version of the program above that scores higher, by a new approach if need be.",
    Edit.CROSSOVER: "Combine the strengths of the last two programs above in one that beats both.",
    Edit.REPAIR: "The program above is invalid, for the reason given. Mend it, and keep its idea.",
}


def describe_evaluation(error: str, feedback: str, metrics: Mapping[str, Any]) -> str:
    shown = {name: value for name, value in metrics.items() if name not in _UNSHOWN_METRICS}
    parts = [error, feedback, json.dumps(shown, ensure_ascii=False, sort_keys=True) if shown else ""]
    return "\n".join(shorten(part, FEEDBACK_LENGTH) for part in parts if part)


def user_prompt(choice: Choice, plan: Plan) -> str:
    """What changes least comes first, for providers' caches. To fit the budget, only the extras give way."""
    opening = [_INTRODUCTION, *_hints(plan)]
    closing = [_present("The program to improve", choice.parent), _request(choice, plan)]
    room = (
        plan.prompt_characters - len(plan.system_message) - sum(len(part) + 2 for part in opening + closing)
    )

    def if_it_fits(section: str) -> list[str]:
        nonlocal room
        if not section or len(section) + 2 > room:
            return []
        room -= len(section) + 2
        return [section]

    is_crossover = choice.edit == Edit.CROSSOVER
    partner = if_it_fits(
        _present("The program to combine it with", choice.examples[0]) if is_crossover else ""
    )
    if is_crossover and not partner:
        closing[1] = closing[1].replace(_TASKS[Edit.CROSSOVER], _TASKS[Edit.DIFF])
    heading = "An attempt at this failed" if choice.mends is not None else "A recent attempt was invalid"
    failure = if_it_fits(choice.last_failure and f"## {heading}\n{choice.last_failure}")
    others = [
        part
        for each in choice.examples[is_crossover:]
        for part in if_it_fits(_present("Another program", each))
    ]
    return "\n\n".join([*opening, *others, *failure, *partner, *closing])


def idea_prompt(choice: Choice, plan: Plan) -> str:
    """Laid out as IdeaSearch does, so that a prompt works alike here and on a station. Scores are in full."""
    assert plan.framing
    parts = [plan.framing.prologue, *(f"{hints}\n" for hints in _hints(plan)), "Example Section\n"]
    for place, idea in enumerate([choice.parent, *choice.examples], 1):
        score = "invalid" if idea.score is None else repr(idea.score)
        parts.append(f"[Example {place}]\nContent: \n{idea.text}\nScore\uff1a{score}\n")
        if idea.feedback:
            parts.append(f"Info\uff1a{idea.feedback}\n")
    return "".join([*parts, plan.framing.epilogue])


def _hints(plan: Plan) -> list[str]:
    return (
        ["\n".join(["## Hints from the researcher", *(f"- {h}" for h in plan.hints)])] if plan.hints else []
    )


def _request(choice: Choice, plan: Plan) -> str:
    files = choice.parent.files
    lines = ["## Your task", _TASKS[Edit(choice.edit)]]
    if any(map(blocks.is_marked, files.values())):
        lines.append(f"Change only what lies between {blocks.START} and {blocks.END}, and keep those lines.")
    if choice.edit == Edit.DIFF or (choice.edit == Edit.REPAIR and Edit.DIFF in plan.edits):
        named = ", each under a line with its file's path" * (len(files) > 1)
        lines += [
            f"Answer with one or more edits in this form{named}. SEARCH must match one place.",
            diffs.FORMAT,
        ]
    elif len(files) > 1:
        lines.append("Answer with each file that you change, whole, in a fenced code block under its path.")
    else:
        lines.append("Answer with the whole file in one fenced code block.")
    return "\n".join(lines)


def _present(title: str, program: Program) -> str:
    verdict = "It is invalid." if program.score is None else f"Score: {program.score!r}"
    lines = [f"## {title}", verdict, program.feedback]
    for path, text in sorted(program.files.items()):
        language = {".py": "python"}.get(suffix := posixpath.splitext(path)[1], suffix.lstrip("."))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])
        lines += [path * (len(program.files) > 1), f"{fence}{language}", text.rstrip("\n"), fence]
    return "\n".join(line for line in lines if line)
