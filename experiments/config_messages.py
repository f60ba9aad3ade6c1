"""Puts what is wrong with a config into words, with the likeliest fix."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from portal.files import printable

Keys = Mapping[str, Mapping[str, FieldInfo]]
"""By section. The top level's name is empty."""


def closest(word: object, options: Iterable[object]) -> str | None:
    lowered = {str(option).lower(): str(option) for option in options}
    matches = difflib.get_close_matches(str(word).lower()[:100], lowered, n=1, cutoff=0.75)
    return printable(lowered[matches[0]]) if matches else None


def _suggestion(key: object, section: str, known: Keys) -> str:
    for other, keys in known.items():
        if other != section and key in keys:
            return f" It belongs under {other}." if other else " It belongs at the top level, unindented."
    near = closest(key, known[section])
    return f" Did you mean {near}?" if near else ""


def warnings(document: dict[Any, Any], name: str, known: Keys) -> list[str]:
    """Other tools own the other top-level keys, so only those that look meant for us are reported."""
    evolve = document.get("evolve_config")
    ignored = [
        f"evolve_config.{key} is ignored.{_suggestion(key, 'evolve_config', known)}"
        for key in (evolve if isinstance(evolve, dict) else ())
        if key not in known["evolve_config"]
    ]
    ignored += [
        f"{key} is ignored.{hint}"
        for key in document
        if key not in known[""] and (hint := _suggestion(key, "", known))
    ]
    return [f"{name}: {printable(warning)}" for warning in ignored[:50]]


def explain(problem: ErrorDetails, known: Keys, labels: Mapping[str, str]) -> str:
    """`labels` has the names that keys go by in the file, where they differ."""
    *sections, key = map(str, problem["loc"][:2])  # a third part is a place in a list
    section, found = "".join(sections), problem["input"]
    label = ".".join([*sections, key])
    label = printable(labels.get(label, label))
    if key not in known[section]:
        hint = _suggestion(key, section, known) or f" The keys are {', '.join(known[section])}."
        return f"{label} is not a known key.{hint}"
    rule = f"It must be {known[section][key].description}."
    if problem["type"] == "missing":
        near = closest(key, found.keys() - known[section].keys())
        return f"{label} is missing. {rule}" + (f" Is '{near}' a misspelling of it?" if near else "")
    if problem["type"] == "value_error":
        return f"{label}: {problem['ctx']['error']} {rule}"
    return f"{label} is {describe(found)}. {rule}"


def describe(value: object) -> str:
    match value:
        case None:
            return "empty"
        case bool():
            return str(value).lower()
        case str():
            return f"the text '{printable(value[:60])}{'...' if value[60:] else ''}'"
        case list() | set():
            return "a list"
        case dict():
            return "a section of keys"
    return str(value)[:60]
