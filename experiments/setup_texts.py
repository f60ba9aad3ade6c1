"""The version of an experiment that a run was launched from, for comparing runs."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress

from experiments.models import Pin, Version
from portal.errors import InvalidArgumentError
from runs.analysis.setups import CONFIG, EVALUATOR, PROMPT, SEEDS, Setup
from runs.models import Run


def texts(run: Run) -> dict[str, str]:
    if not (pin := Pin.objects.select_related("version__evaluator").filter(run=run).first()):
        return {}
    version = pin.version
    config, found = version.config, {PROMPT: version.config.prompt}
    paths = {
        CONFIG: version.config_path,
        SEEDS: config.initial_program,
        EVALUATOR: config.evaluator,
    }
    for title, path in paths.items():
        with suppress(InvalidArgumentError):  # a hybrid evaluator may stay on its owner's machine
            found[title] = pin.text(path)
    lines = (f"{digest[:12]}  {path}\n" for path, digest in _scoring_files(version).items())
    return found | {"Files that the evaluator sees": "".join(lines)}


def evaluators(runs: Sequence[Run]) -> dict[int, str]:
    pinned = dict(Pin.objects.filter(run__in=runs).values_list("run", "version"))
    versions = Version.objects.select_related("evaluator").filter(pk__in=pinned.values())
    known = {it.pk: _fingerprint(it) for it in versions if it.evaluator.entry in it.evaluator.files}
    return {run_id: known[version] for run_id, version in pinned.items() if version in known}


def _scoring_files(version: Version) -> dict[str, str]:
    """Any file can bear on a score, but for those that only steer the search."""
    config = version.config
    steering = {version.config_path, config.system_message, *config.evolved}
    files = sorted(version.evaluator.files.items())
    return {path: stored["digest"] for path, stored in files if path not in steering - {config.evaluator}}


def _fingerprint(version: Version) -> str:
    evaluator = version.evaluator
    contract = evaluator.contract | {"packages": None}  # they follow the seed's imports too
    scoring = [evaluator.entry, evaluator.limits, contract, _scoring_files(version)]
    return hashlib.sha256(json.dumps(scoring, sort_keys=True).encode()).hexdigest()


SETUP = Setup(texts, evaluators)
