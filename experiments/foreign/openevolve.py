"""OpenEvolve's config, as its release 0.4.0 reads it."""

import posixpath

from experiments.foreign.translation import Served, Translation

SECTIONS = ("llm", "prompt", "database", "max_iterations", "checkpoint_interval", "diff_based_evolution")
_SAME_MEANING = {
    "random_seed": "skerry.seed",
    "llm.temperature": "skerry.temperature",
    "llm.max_tokens": "skerry.max_tokens",
    "llm.timeout": "skerry.model_timeout_seconds",
    "database.num_islands": "evolve_config.num_islands",
    "database.population_size": "evolve_config.population_size",
    "database.migration_interval": "skerry.migration_interval",
    "evaluator.timeout": "skerry.timeout_seconds",
    "evaluator.parallel_evaluations": "skerry.concurrency",  # each of its workers makes one model call
    "evaluator.cascade_evaluation": "skerry.stages",
    "evaluator.cascade_thresholds": "skerry.stage_thresholds",
}
_BUILT_IN_FEATURES = ("complexity", "diversity", "score")
_MOST_STAGES = 3


def translate(task: Translation) -> None:
    task.copy(_SAME_MEANING)
    task.candidates = task.take_count("max_iterations", least=1)
    task.models = _models(task)
    task.prompt = _prompt(task)

    if (shown := task.take_count("prompt.num_top_programs", least=0)) is not None:
        task.put("skerry.examples", min(shown, 10), "prompt.num_top_programs")
    if task.take("diff_based_evolution", bool) is False:
        task.put("skerry.edits", ["rewrite", "crossover"], "diff_based_evolution")
    if task.peek("early_stopping_metric") in (None, "combined_score"):
        patience = task.peek("early_stopping_patience")
        if isinstance(patience, int) and patience > 0:  # below that it means something else
            task.put("skerry.patience", patience, "early_stopping_patience")
            task.used.add("early_stopping_metric")

    dimensions = task.take_names("database.feature_dimensions")
    metrics = [name for name in dimensions if name not in _BUILT_IN_FEATURES]
    task.put("skerry.features", metrics[:4] or None, "database.feature_dimensions")

    thresholds = task.peek("evaluator.cascade_thresholds")
    switches = [task.take(key, bool) for key in ("prompt.include_artifacts", "evaluator.enable_artifacts")]
    task.contract = {
        "not_averaged": dimensions or _BUILT_IN_FEATURES[:2],
        "feedback": False not in switches,
        # With one threshold it never runs the third stage.
        "most_stages": 2 if isinstance(thresholds, list) and len(thresholds) == 1 else _MOST_STAGES,
    }


def _models(task: Translation) -> list[Served]:
    address, key = task.take("llm.api_base", str) or "", str(task.peek("llm.api_key") or "")
    task.used.add("llm.api_key")
    listed = task.peek("llm.models")
    models = []
    for entry in (f"llm.models.{place}" for place in range(len(listed) if isinstance(listed, list) else 0)):
        name, own_address = task.take(f"{entry}.name", str), task.take(f"{entry}.api_base", str)
        task.used.add(f"{entry}.api_key")
        if name and task.peek(f"{entry}.weight") != 0:
            models.append(Served(name, own_address or address, str(task.peek(f"{entry}.api_key") or key)))
    if name := task.take("llm.primary_model", str):
        models.append(Served(name, address, key))
    if (name := task.take("llm.secondary_model", str)) and task.peek("llm.secondary_model_weight") != 0:
        models.append(Served(name, address, key))
    return models


def _prompt(task: Translation) -> str | None:
    """The key holds the text, or the name of a template."""
    message = task.take("prompt.system_message", str) or "system_message"
    folder = task.peek("prompt.template_dir")
    if isinstance(folder, str) and (text := task.read_file(posixpath.normpath(f"{folder}/{message}.txt"))):
        return text
    return None if message == "system_message" else message
