"""Famou's replies. The SDK's own classes turn a missing cost, score or count into 0; here it stays None."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasGenerator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)
from pydantic.alias_generators import to_camel

from portal.text import storable


def _web_link(url: str) -> str:
    return url if url.startswith(("https://", "http://")) else ""


Link = Annotated[str, AfterValidator(_web_link)]
Credits = int | float


# Other spellings that the SDK accepts.
_ALSO = {
    "exp_id": ["id"],
    "used_credits": ["credits_used"],
    "refunded_credits": ["credits_refunded"],
    "combined_score": ["bestCombinedScore"],
    "plan_name": ["name"],
    "remain": ["remaining"],
    "expire_at": ["expires"],
    "subscription_plan": ["userLevel", "user_level"],
    "daily_credit": ["totalAvailableCredits"],
}


def _spellings(name: str) -> AliasChoices:
    return AliasChoices(to_camel(name), name, *_ALSO.get(name, []))


class Reply(BaseModel):
    model_config = ConfigDict(
        alias_generator=AliasGenerator(validation_alias=_spellings), coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in storable(data).items() if value is not None}


class Stage(Reply):
    stage: str = ""
    status: str = ""
    progress: float | None = None
    message: str = ""
    current_iterations: int | None = None
    max_iterations: int | None = None


class Budget(Reply):
    max_iterations: int | None = None
    cloud_type: str = ""


class Spending(Reply):
    used_credits: Credits | None = None
    refunded_credits: Credits | None = None
    exp_pause_ttl: int | None = None


class Summary(Reply):
    """An experiment as the cloud lists it."""

    exp_id: str = Field(min_length=1, max_length=200)
    name: str = ""
    status: str = ""
    cloud_type: str = ""
    file_id: str = ""
    create_time: str = ""
    update_time: str = ""


class Status(Summary):
    progress: list[Stage] = []
    evolve_config: Budget = Budget()
    cost_confirmation: Spending = Spending()

    @property
    def hybrid(self) -> bool:
        return "hybrid" in (self.cloud_type, self.evolve_config.cloud_type)

    @property
    def evolution(self) -> Stage:
        return next((stage for stage in self.progress if stage.stage == "EVOLVE"), Stage())

    @property
    def max_iterations(self) -> int | None:
        """A budget only rises, so where the two differ, the lower is out of date."""
        return max(self.evolve_config.max_iterations or 0, self.evolution.max_iterations or 0) or None

    @property
    def current_stage(self) -> Stage:
        """The one that failed, or else the one under way, or else the last that finished."""
        for wanted in ("FAILED", "RUNNING", "PAUSED", "COMPLETED"):
            if found := [stage for stage in self.progress if stage.status.upper() == wanted]:
                return found[-1]
        return self.progress[0] if self.progress else Stage()


class Estimate(Reply):
    estimated_cost: Credits
    available_credits: Credits
    recharge_url: Link = ""


class PackedFile(Reply):
    path: str
    size: int | None = None
    hash_code: str = ""


class Package(Reply):
    file_id: str = Field(min_length=1)
    files: list[PackedFile] = []


class Check(Reply):
    check_id: str = ""
    status: str = ""
    message: str = ""


class Row(Reply):
    """A line of the leaderboard. Its rank counts from 0."""

    rank: int = 0
    node_id: str = ""
    island_id: int | None = None
    generation: int | None = None
    combined_score: float | None = None
    status: str = ""
    url: Link = ""

    @property
    def key(self) -> str:
        return f"{self.island_id}/{self.generation}/{self.node_id or self.combined_score}"


class LogLine(Reply):
    line_number: int = 0
    log: str = ""
    is_end: bool = False


class Report(Reply):
    url: Link = ""


class Program(Reply):
    url: Link = ""
    code: str | None = None
    dependencies: list[str] = []


class Assignment(Reply):
    evaluation_id: str = Field(min_length=1, max_length=200)
    status: str = ""
    timeout: float | None = None
    program: Program = Program()


class Assignments(Reply):
    evaluations: list[Assignment] = []


class Allotment(Reply):
    plan_name: str = ""
    total: Credits | str | None = None
    remain: Credits | str | None = None
    unit: str = ""
    expire_at: str = ""


class Breakdown(Reply):
    subscription: Allotment | None = None
    package: list[Allotment] = []
    gifted: list[Allotment] = []


class Account(Reply):
    user_id: str = ""
    user_name: str = ""
    subscription_plan: str = ""
    refresh_time: str = ""
    daily_credit: Credits | str | None = None
    recharge_url: Annotated[
        Link,
        BeforeValidator(lambda url: (url.get("ws") or url.get("wa") or "") if isinstance(url, dict) else url),
    ] = ""
    credits_breakdown: Breakdown = Breakdown()
