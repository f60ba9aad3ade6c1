"""The config and the files that go to Famou. Free of Django: the command line checks them too."""

import re
import tempfile
import unicodedata
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from experiments.config import Config, read_config, read_text
from fleet.sandbox import Outcome
from fleet.trust.holdout import withhold
from portal.errors import InvalidArgumentError
from portal.files import Incoming, text_file
from portal.yaml_documents import load_yaml

CONFIG_NAME = "config.yaml"
NAME_LENGTH = 20
HEARTBEAT_HOURS, MOST_HEARTBEAT_HOURS = 48, 168
EVALUATION_HOURS, USUAL_MOST_EVALUATION_HOURS, MOST_EVALUATION_HOURS = 24, 48, 120
MOST_ITERATIONS = 1000
TEST_SECONDS = 300
_DEPRECATED = ("population_size", "num_islands")

# `Bundle.warnings` tells the user; the SDK would tell the server's log.
warnings.filterwarnings("ignore", r"evolve_config\.\w+ is deprecated")


def suggest_name(title: str, taken: set[str]) -> str:
    letters = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall("[A-Za-z0-9]+", letters)) or "experiment"
    suffixes = ("", *(f"_{number}" for number in range(2, len(taken) + 3)))
    names = (stem[: NAME_LENGTH - len(suffix)].rstrip("_") + suffix for suffix in suffixes)
    return next(name for name in names if name not in taken)


def parse(text: str, name: str = CONFIG_NAME) -> dict[str, Any]:
    document = load_yaml(text.encode(errors="replace"), name)
    if not isinstance(document, dict) or not isinstance(document.get("evolve_config"), dict):
        raise InvalidArgumentError(f"{name} has no evolve_config section.")
    return document


def dump(document: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(document), allow_unicode=True, sort_keys=False)


def with_iterations(document: Mapping[str, Any], iterations: int) -> dict[str, Any]:
    return {**document, "evolve_config": {**document["evolve_config"], "max_iterations": iterations}}


def timeouts(document: Mapping[str, Any]) -> dict[str, Any]:
    given = document.get("timeouts")
    defaults = {"heartbeat_wait_hours": HEARTBEAT_HOURS, "evaluation_wait_hours": EVALUATION_HOURS}
    return defaults | (given if isinstance(given, dict) else {})


def describe_timeouts(document: Mapping[str, Any]) -> str:
    hours = ", ".join(f"{name} {value:g}" for name, value in timeouts(document).items())
    return f"Famou's timeouts, which cannot change after submission: {hours}."


def describe_test(score: float | None, seconds: float, document: Mapping[str, Any]) -> str:
    return f"Local test passed: score {score} in {seconds:.3g} s. {describe_timeouts(document)}"


def require_valid(outcome: Outcome) -> None:
    if not outcome.valid:
        raise InvalidArgumentError(f"The local test failed, so nothing went to Famou. {outcome.error}")


def mode_for(options: Mapping[str, Any]) -> str:
    """Empty where the config decides."""
    if options["evaluator_on"] != "here":
        return options["mode"] or ""
    if options["mode"] == "normal":
        raise InvalidArgumentError(
            "In normal mode Famou runs the evaluator. Choose hybrid to run it yourself."
        )
    return "hybrid"


@dataclass(frozen=True)
class Bundle:
    """An experiment's folder as Famou will get it."""

    document: dict[str, Any]
    config: Config
    files: dict[str, Incoming]
    warnings: list[str]

    @property
    def hybrid(self) -> bool:
        return self.document.get("cloud_type") == "hybrid"

    @classmethod
    def of(
        cls,
        files: Mapping[str, Incoming],
        config_path: str,
        mode: str = "",
        most_evaluation_hours: int = MOST_EVALUATION_HOURS,
    ) -> Self:
        config = read_config(files, config_path)
        if config.tool:
            raise InvalidArgumentError(f"Famou cannot run a task written for {config.tool}. The fleet can.")
        document = parse(read_text(files, config_path), config_path)
        document |= config.model_dump(include={"initial_program", "system_message", "evaluator"})
        document.pop("skerry", None)
        _check_timeouts(document, config_path, most_evaluation_hours)
        _check_with_sdk(document, config_path)
        if document.pop("cloud_type", None) == "hybrid":
            if mode == "normal":
                raise InvalidArgumentError(
                    f"{config_path} says cloud_type: hybrid, and normal mode would upload the evaluator and "
                    "its data. Choose hybrid, or remove that line."
                )
            mode = "hybrid"
        if mode == "hybrid":
            document["cloud_type"] = "hybrid"
            del document["evaluator"]
        sent = chosen_files(files, config_path, config, hybrid=mode == "hybrid")
        sent[CONFIG_NAME] = text_file(CONFIG_NAME, dump(document))
        ignored = [
            f"evolve_config.{key} is deprecated, and Famou ignores it."
            for key in _DEPRECATED
            if key in document["evolve_config"]
        ]
        return cls(document, config, dict(sorted(sent.items())), [*config.warnings, *ignored])


def chosen_files(
    files: Mapping[str, Incoming], config_path: str, config: Config, *, hybrid: bool
) -> dict[str, Incoming]:
    """What goes up beside the config. As with famou-ctl, hidden entries at the top stay behind."""
    rest = {
        path: file
        for path, file in withhold(files, config.skerry.holdout).items()
        if not hybrid and path != config_path and (path[0] != "." or path == config.evaluator)
    }
    texts = (config.initial_program, config.system_message)
    return rest | {path: text_file(path, read_text(files, path)) for path in texts}


def _check_timeouts(document: Mapping[str, Any], name: str, most_evaluation_hours: int) -> None:
    given = timeouts(document)
    raisable = most_evaluation_hours < MOST_EVALUATION_HOURS
    hint = f" An owner can raise the connection's limit, up to {MOST_EVALUATION_HOURS}." * raisable
    for key, most, advice in [
        ("heartbeat_wait_hours", MOST_HEARTBEAT_HOURS, ""),
        ("evaluation_wait_hours", most_evaluation_hours, hint),
    ]:
        if type(given[key]) not in (int, float) or not 1 <= given[key] <= most:
            raise InvalidArgumentError(
                f"{name}: timeouts.{key} is {given[key]!r:.60}. It must be from 1 to {most} hours.{advice}"
            )


def _check_with_sdk(document: Mapping[str, Any], name: str) -> None:
    from famou_sdk.cli.utils import FamouCLIError, ProjectManager

    if all(key in document for key in ("project_id", "project_name")):
        raise InvalidArgumentError(f"{name}: give project_id or project_name, not both.")
    # The SDK wants a folder, to see that the named files exist. `read_config` has seen to that.
    present = dict.fromkeys(("initial_program", "system_message", "evaluator"), CONFIG_NAME)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, CONFIG_NAME).write_text(dump({**document, **present}), encoding="utf-8")
        try:
            ProjectManager().validate_project(folder)
        except FamouCLIError as error:
            key = ".".join(
                map(str, getattr(error.__context__, "absolute_path", ()))
            )  # its message names none
            said = " ".join(error.message.split())
            raise InvalidArgumentError(
                f"Famou would refuse {f'{key} in ' if key else ''}{name}. {said}"
            ) from None
