"""ShinkaEvolve's config, as its release 0.0.7 reads it."""

import ast
import math
import re

from experiments.foreign.translation import Served, Translation
from portal.errors import InvalidArgumentError

SECTIONS = (
    *("evo", "evo_config", "db", "db_config", "job", "job_config"),
    *("max_evaluation_jobs", "max_proposal_jobs", "max_db_workers"),
)
_EDITS = {"diff": "diff", "full": "rewrite", "cross": "crossover"}
_DEFAULT_ISLANDS = 2
_LAUNCHERS = ("run_evo.py", "run_evo_async.py")


def translate(task: Translation) -> None:
    evo, db, job = (name if name in task.document else f"{name}_config" for name in ("evo", "db", "job"))
    task.copy(
        {
            "max_proposal_jobs": "skerry.concurrency",
            f"{evo}.init_program_path": "initial_program",
            f"{evo}.max_api_costs": "skerry.max_cost",
            f"{evo}.llm_kwargs.max_tokens": "skerry.max_tokens",
            f"{db}.archive_size": "evolve_config.population_size",
            f"{job}.eval_program_path": "evaluator",
        }
    )
    if generations := task.take_count(f"{evo}.num_generations", least=1):
        task.candidates = max(1, generations - 1)  # the seed is one of them
    task.models = [_served(name) for name in task.take_names(f"{evo}.llm_models")]
    task.prompt = task.take(f"{evo}.task_sys_msg", str) or _prompt_in_launcher(task)

    kinds = task.take_names(f"{evo}.patch_types")
    task.put("skerry.edits", [_EDITS.get(kind, kind) for kind in kinds] or None, f"{evo}.patch_types")
    if attempts := task.take_count(f"{evo}.max_patch_attempts", least=1):
        task.put("skerry.repairs", min(attempts - 1, 10), f"{evo}.max_patch_attempts")
    match task.peek(f"{evo}.llm_kwargs.temperatures"):
        case [only] | (int(only) | float(only)):
            task.put("skerry.temperature", only, f"{evo}.llm_kwargs.temperatures")

    islands = task.take_count(f"{db}.num_islands", least=1) or _DEFAULT_ISLANDS
    task.put("evolve_config.num_islands", islands, f"{db}.num_islands")
    if interval := task.take_count(f"{db}.migration_interval", least=1):  # counted in candidates
        task.put("skerry.migration_interval", math.ceil(interval / islands), f"{db}.migration_interval")
    shown = [task.take_count(f"{db}.num_{kind}_inspirations", least=0) for kind in ("archive", "top_k")]
    if shown != [None, None]:
        total = sum(1 if count is None else count for count in shown)
        task.put("skerry.examples", min(total, 10), f"{db}.num_top_k_inspirations")

    if limit := task.take(f"{job}.time", str):
        if not (parts := re.fullmatch(r"(\d{1,9}):(\d{1,9}):(\d{1,9})", limit)):
            raise InvalidArgumentError(f"{job}.time must be written as HH:MM:SS.")
        hours, minutes, seconds = map(int, parts.groups())
        task.put("skerry.timeout_seconds", 3600 * hours + 60 * minutes + seconds, f"{job}.time")
    arguments = task.take(f"{job}.extra_cmd_args", dict) or {}
    task.contract = {
        "arguments": [word for name, value in arguments.items() for word in (f"--{name}", str(value))],
        "feedback": task.take(f"{evo}.use_text_feedback", bool) is not False,
    }


def _served(name: str) -> Served:
    if local := re.fullmatch(r"local/([^@]+)@(https?://[^?]+)(?:\?(.*))?", name):
        variable = re.search(r"\bapi_key_env=(\w+)", local[3] or "")
        return Served(local[1], local[2], f"${{{variable[1] if variable else 'LOCAL_OPENAI_API_KEY'}}}")
    if name.startswith("openrouter/"):
        return Served(name.partition("/")[2], "https://openrouter.ai/api/v1", "${OPENROUTER_API_KEY}")
    return Served(name)


def _prompt_in_launcher(task: Translation) -> str | None:
    """Many tasks keep it as a constant in the script that starts the search. That is read, never run."""
    for launcher in _LAUNCHERS:
        try:
            tree = ast.parse(task.read_file(launcher) or "")
        except (SyntaxError, RecursionError, MemoryError):
            continue
        constants: dict[str, str] = {}
        for node in ast.walk(tree):  # the top level comes first
            match node:
                case ast.Assign([ast.Name(name)], ast.Constant(str(text))):
                    constants[name] = text
                case ast.keyword("task_sys_msg", value) | ast.Assign(
                    [ast.Subscript(_, ast.Constant("task_sys_msg")) | ast.Attribute(_, "task_sys_msg")], value
                ):
                    if isinstance(value, ast.Constant) and isinstance(value.value, str):
                        return value.value
                    if isinstance(value, ast.Name) and value.id in constants:
                        return constants[value.id]
    return None
