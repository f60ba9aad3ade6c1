"""An experiment's config.yaml. docs/config.md describes each key."""

import posixpath
import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from experiments import config_messages as messages
from experiments.foreign import packages, restating
from fleet.trust.holdout import is_withheld
from portal.errors import InvalidArgumentError
from portal.files import Incoming, decode_text, safe_path
from portal.labels import LABEL, LABEL_RULE
from portal.limits import CANDIDATE_BYTES, CONFIG_BYTES, Limit
from portal.yaml_documents import load_yaml

# Where a key has no natural maximum, this one keeps it, and the budget made from it, within 32 bits.
LARGEST = 10_000_000
WEEK_SECONDS = 7 * 24 * 3600
MOST_STAGES = 9


def _whole(low: int, high: int = LARGEST) -> Any:
    return Field(ge=low, le=high, description=f"a whole number from {low:,} to {high:,}")


def _inside_folder(path: str) -> str:
    try:
        return safe_path(path)
    except InvalidArgumentError as error:
        raise ValueError(str(error)) from None


# A field's description finishes the sentence "It must be ..." in its error message.
FilePath = Annotated[
    str, AfterValidator(_inside_folder), Field(description="the path of one file inside the folder")
]
Seconds = Annotated[
    float, Field(gt=0, le=WEEK_SECONDS, description=f"a number of seconds above 0, up to {WEEK_SECONDS:,}")
]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)


class EvolveConfig(_Section):
    max_iterations: Annotated[int, _whole(1)]
    num_islands: Annotated[int, _whole(1, 64)] = 4
    population_size: Annotated[int, _whole(1)] = 60


class FleetOptions(_Section):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(default=None, pattern=r"^\S+$", max_length=200, description="a model's name")
    other_models: list[Annotated[str, Field(pattern=r"^\S+$", max_length=200)]] = Field(
        default=[], max_length=19, description="a list of up to 19 models' names"
    )
    temperature: float | None = Field(default=None, ge=0, le=2, description="a number from 0 to 2")
    max_tokens: Annotated[int | None, _whole(1)] = None
    model_timeout_seconds: Seconds = 600
    concurrency: Annotated[int, _whole(1, 1024)] = 8
    seed: Annotated[int | None, _whole(0, 2**31 - 1)] = None
    examples: Annotated[int, _whole(0, 10)] = 2
    migration_interval: Annotated[int, _whole(1)] = 10
    also_evolve: list[FilePath] = Field(
        default=[], max_length=50, description="a list of up to 50 paths of files inside the folder"
    )
    edits: list[Literal["diff", "rewrite", "crossover"]] = Field(
        default=["diff", "rewrite", "crossover"],
        min_length=1,
        description="a list of diff, rewrite or crossover",
    )
    repairs: Annotated[int, _whole(0, 10)] = 1
    features: list[str] | None = Field(
        default=None, max_length=4, description="a list of up to 4 metrics' names"
    )
    restart_after: Annotated[int, _whole(0)] = 100
    prompt_characters: Annotated[int, _whole(1000)] = 60_000
    layout_matters: bool = Field(default=False, description="true or false")
    max_cost: float | None = Field(default=None, gt=0, le=LARGEST, description="US dollars, above 0")
    max_total_tokens: Annotated[int | None, _whole(1, 10**15)] = None
    max_seconds: float | None = Field(default=None, gt=0, le=10**9, description="a number of seconds above 0")
    target_score: float | None = Field(default=None, allow_inf_nan=False, description="a number")
    patience: Annotated[int | None, _whole(1)] = None
    repeats: Annotated[int, _whole(0, 100)] = 5
    holdout: FilePath | None = Field(default=None, description="the path of a file in a folder of its own")
    stages: bool = Field(default=True, description="true or false")
    stage_thresholds: list[Annotated[float, Field(allow_inf_nan=False)]] = Field(
        default=[0.5, 0.75, 0.9], max_length=MOST_STAGES, description=f"a list of up to {MOST_STAGES} numbers"
    )
    timeout_seconds: Seconds = 300
    memory_mb: Annotated[int, _whole(1)] = 4096
    max_processes: Annotated[int, _whole(1)] = 64
    max_file_mb: Annotated[int, _whole(1)] = 1024
    worker_label: str | None = Field(default=None, pattern=f"^{LABEL}$", description=LABEL_RULE)

    @property
    def limits(self) -> dict[str, Any]:
        """As fleet.sandbox.Limits names them."""
        return {
            "seconds": self.timeout_seconds,
            "memory_mb": self.memory_mb,
            "processes": self.max_processes,
            "file_mb": self.max_file_mb,
        }


class Config(_Section):
    evolve_config: EvolveConfig = Field(description="a section with max_iterations indented below it")
    initial_program: FilePath
    evaluator: FilePath = "evaluator.py"
    system_message: FilePath
    skerry: FleetOptions = Field(default=FleetOptions(), description="a section of indented keys")
    cloud_type: Any = None

    # No key sets these.
    warnings: list[str] = []
    prompt: str = ""
    budget: int | None = None
    """In candidates, where another tool's config counts them."""
    foreign_contract: dict[str, Any] = {}

    @property
    def candidates(self) -> int:
        return self.budget or self.evolve_config.max_iterations * self.evolve_config.num_islands

    @property
    def evolved(self) -> list[str]:
        """The main file first."""
        return [self.initial_program, *self.skerry.also_evolve]

    @property
    def tool(self) -> str:
        """The other tool that the folder was written for, if any."""
        return restating.TOOLS.get(self.foreign_contract.get("style", ""), "")

    def contract(self, files: Mapping[str, Incoming]) -> dict[str, Any]:
        """As fleet.sandbox.Contract names its fields."""
        read_file, code = partial(restating.text_of, files), [self.evaluator, self.skerry.holdout or ""]
        contract = {
            "most_stages": MOST_STAGES,
            "thresholds": self.skerry.stage_thresholds,
            "evolved": self.evolved if self.skerry.also_evolve else [],
            "packages": packages.needed([*code, *self.evolved], read_file, is_foreign=bool(self.tool)),
            **self.foreign_contract,
        }
        if not self.skerry.stages:
            return contract | {"most_stages": 0, "thresholds": []}
        # Thresholds cost a query for each candidate, which an evaluator without stages is spared.
        may_have_stages = re.search(r"evaluate_stage|import \*", read_file(self.evaluator) or "")
        return contract if may_have_stages else contract | {"thresholds": []}


_DERIVED = ("warnings", "prompt", "budget", "foreign_contract")
_KEYS: messages.Keys = {
    "": {key: field for key, field in Config.model_fields.items() if key not in _DERIVED},
    "evolve_config": EvolveConfig.model_fields,
    "skerry": FleetOptions.model_fields,
}


def read_config(files: Mapping[str, Incoming], config_path: str) -> Config:
    """`config_path` is empty for another tool's task that has no config."""
    document = load_yaml(_read(files, config_path, CONFIG_BYTES), config_path) if config_path else None
    style = restating.style_of(document, files, partial(restating.text_of, files))
    name = config_path or "The task"
    config = (
        _from_own(document, name) if style == "skerry" else _from_foreign(style, document, files, config_path)
    )
    for key in ("initial_program", "evaluator", *(() if config.tool else ("system_message",))):
        if key == "evaluator" and config.cloud_type == "hybrid":
            continue  # it may stay on its owner's machine
        path = getattr(config, key)
        try:
            _find(files, path) if key == "evaluator" else read_text(files, path)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{name}: {key}: {error}") from None
    for key, check in (("holdout", _check_holdout), ("also_evolve", partial(_check_evolved, config_path))):
        try:
            check(files, config)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{name}: skerry.{key}: {error}") from None
    prompt = config.prompt if config.tool else read_text(files, config.system_message)
    is_blank = not any(read_text(files, path).strip() for path in config.evolved)
    blank = (
        f"{config.initial_program} is empty, so a search starts from nothing. "
        "The evaluator must still return a result for it, such as validity 0."
    )
    return config.model_copy(update={"prompt": prompt, "warnings": config.warnings + [blank] * is_blank})


def _check_evolved(config_path: str, files: Mapping[str, Incoming], config: Config) -> None:
    roles = {
        "requirements.txt": "the list of packages, which are installed only once",
        config.system_message: "the prompt",
        config_path: "the config",
        config.evaluator: "the evaluator, and a candidate must not score itself",
        config.initial_program: "the initial_program, which is evolved in any case",
    }
    for path in config.skerry.also_evolve:
        if path in roles:
            raise InvalidArgumentError(f"{path} is {roles[path]}.")
        read_text(files, path)
        roles[path] = "listed twice"
    if config.skerry.also_evolve:
        CANDIDATE_BYTES.check(
            sum(files[path].size for path in config.evolved), "All the evolved files together"
        )


def _check_holdout(files: Mapping[str, Incoming], config: Config) -> None:
    if not (holdout := config.skerry.holdout):
        return
    if "/" not in holdout:
        raise InvalidArgumentError(f"Put it in a folder with its data, as in holdout/{holdout}.")
    _find(files, holdout)
    for path in (config.initial_program, config.evaluator, config.system_message, *config.skerry.also_evolve):
        if is_withheld(path, holdout):
            raise InvalidArgumentError(f"Its folder is hidden from the search, so {path} cannot be in it.")


def read_text(files: Mapping[str, Incoming], path: str) -> str:
    return decode_text(_read(files, path, CANDIDATE_BYTES), path)


def _from_own(document: object, name: str) -> Config:
    if not isinstance(document, dict):
        raise InvalidArgumentError(
            f"{name} is {messages.describe(document)}. It must hold `key: value` lines, "
            "with evolve_config, initial_program and system_message among them."
        )
    if document.get("skerry") is None:  # as when all its keys are commented out
        document["skerry"] = {}
    keys = {key: value for key, value in document.items() if key not in _DERIVED}
    return _validated({**keys, "warnings": messages.warnings(document, name, _KEYS)}, name, {})


def _from_foreign(style: str, document: Any, files: Mapping[str, Incoming], name: str) -> Config:
    try:
        task = restating.translate(style, document or {}, partial(restating.text_of, files))
        fields = restating.restate(style, task, files, name, EvolveConfig.model_fields["num_islands"].default)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{name}: {error}" if name else str(error)) from None
    return _validated(fields, name, task.sources)


def _validated(fields: dict[Any, Any], name: str, labels: Mapping[str, str]) -> Config:
    try:
        return Config.model_validate(fields)
    except ValidationError as error:
        problems = [f"{name}: {messages.explain(problem, _KEYS, labels)}" for problem in error.errors()[:10]]
        raise InvalidArgumentError("\n".join(problems)) from None


def _find(files: Mapping[str, Incoming], path: str) -> Incoming:
    if path in files:
        return files[path]
    name = posixpath.basename(path).lower()
    elsewhere = (other for other in files if posixpath.basename(other).lower() == name)
    near = messages.closest(path, files) or next(elsewhere, None)
    hint = f" Did you mean '{near}'?" if near else ""
    raise InvalidArgumentError(f"There is no file '{path}' in the folder.{hint}")


def _read(files: Mapping[str, Incoming], path: str, limit: Limit) -> bytes:
    file = _find(files, path)
    limit.check(file.size, path)
    with file.open() as content:
        return content.read()
