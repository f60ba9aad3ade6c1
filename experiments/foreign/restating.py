"""Tells which tool a folder was written for, and restates its config in Skerry's keys."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from experiments.foreign import keys, layout, openevolve, shinka
from experiments.foreign.translation import Translation
from portal.errors import InvalidArgumentError
from portal.files import Incoming, decode_text, printable
from portal.limits import CANDIDATE_BYTES

TOOLS = {"openevolve": "OpenEvolve", "shinka": "ShinkaEvolve"}
DEFAULT_CANDIDATES = 100
DEFAULT_PROMPT = "Improve the program, so that it stays correct and its evaluator gives it a higher score."
PROMPT_FILE = "prompt.md"
MOST_IGNORED_LISTED = 100

ReadFile = Callable[[str], str | None]


def text_of(files: Mapping[str, Incoming], path: str) -> str | None:
    """For files that are only looked into, in case they help. None unless there is such a text."""
    if path not in files or files[path].size > CANDIDATE_BYTES.value:
        return None
    with files[path].open() as content:
        try:
            return decode_text(content.read(), path)
        except InvalidArgumentError:
            return None


def style_of(document: object, paths: Collection[str], read_file: ReadFile) -> str:
    """A key of TOOLS, or "skerry"."""
    document = {} if document is None else document
    if not isinstance(document, dict) or document.keys() & {"evolve_config", "system_message"}:
        return "skerry"
    if document.keys() & set(shinka.SECTIONS):
        return "shinka"
    if not (document.keys() & set(openevolve.SECTIONS) or layout.is_task(paths)):
        return "skerry"
    if "evaluator.py" in paths or isinstance(document.get("evaluator"), dict):
        return "openevolve"
    return "shinka" if "results_dir" in (read_file("evaluate.py") or "") else "openevolve"


def translate(style: str, document: dict[Any, Any], read_file: ReadFile) -> Translation:
    task = Translation(document, read_file)
    (shinka if style == "shinka" else openevolve).translate(task)
    return task


def restate(
    style: str, task: Translation, paths: Collection[str], name: str, default_islands: int
) -> dict[str, Any]:
    """The fields of experiments.config.Config."""
    warnings = []
    if task.models:
        together = [model.name for model in task.models if model.address == task.models[0].address]
        first, *others = dict.fromkeys(together)
        task.put("skerry.model", first, "the first model's name")
        task.put("skerry.other_models", others, "the list of models")
        if apart := [printable(model.name) for model in task.models if model.name not in together]:
            warnings.append(f"Left out, as they are served elsewhere than {first}: {', '.join(apart)}.")
    if task.candidates is None:
        warnings.append(f"No config gives a budget, so a run makes {DEFAULT_CANDIDATES} candidates.")
    prompt = task.prompt or task.read_file(PROMPT_FILE)
    if not prompt:
        warnings.append(f"No prompt was found. Describe the task for the model in {PROMPT_FILE}.")

    # These of Skerry's own keys may be added to the other tool's config, and have the last word.
    for key, value in (task.take("skerry", dict) or {}).items():
        task.put(f"skerry.{key}", value, f"skerry.{key}")
    for key in ("initial_program", "evaluator"):
        if isinstance(task.peek(key), str):
            task.copy({key: key})

    document: dict[str, Any] = {"evolve_config": {}, "skerry": {}, "system_message": name or PROMPT_FILE}
    for key, value in task.options.items():
        section, _, name_in_section = key.partition(".")
        (document[section] if name_in_section else document)[name_in_section or key] = value
    document["initial_program"] = document.get("initial_program") or _seed(style, paths)
    expected = layout.EVALUATORS[:: -1 if style == "shinka" else 1]
    document.setdefault("evaluator", next((path for path in expected if path in paths), expected[0]))
    budget, islands = task.candidates or DEFAULT_CANDIDATES, document["evolve_config"].get("num_islands")
    islands = islands if isinstance(islands, int) and islands > 0 else default_islands
    document["evolve_config"]["max_iterations"] = math.ceil(budget / islands)
    task.sources["evolve_config.max_iterations"] = "the number of iterations for each island"

    if keys.REMOVED in (task.read_file(name) or ""):
        warnings.append(f"The key in {name} was not stored. `skerry run` uses it for its own run only.")
    if ignored := task.ignored():
        listed = ", ".join(ignored[:MOST_IGNORED_LISTED]) + ", ..." * (len(ignored) > MOST_IGNORED_LISTED)
        warnings.append(f"{name}: these keys of {TOOLS[style]} are ignored: {listed}.")
    if not name and (
        unread := [printable(path) for path in paths if "/" not in path and layout.is_yaml(path)]
    ):
        warnings.append(f"If one of these is the config, choose it (--config): {', '.join(unread[:10])}.")
    return document | {
        "budget": budget,
        "prompt": prompt or DEFAULT_PROMPT,
        "foreign_contract": {"style": style, **task.contract},
        "warnings": warnings,
    }


def _seed(style: str, paths: Collection[str]) -> str:
    match layout.seeds(paths):
        case [only]:
            return only
        case []:
            usual = "initial.py" if style == "shinka" else "initial_program.py"
            problem = f"This {TOOLS[style]} task has no first program, such as {usual}."
        case several:
            problem = f"The first program could be any of {', '.join(several[:10])}."
    raise InvalidArgumentError(f"{problem} Name it with `initial_program: FILE` in the config.")
