"""The files that factor-agent writes, in its old, baseline and later layouts."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter

Figure = Annotated[float | None, AfterValidator(lambda x: x if x is not None and math.isfinite(x) else None)]
"""factor-agent writes NaN for what it could not measure."""
Count = Annotated[int, Field(ge=0, lt=2**31)]
Statistics = dict[str, Figure]
ROLES = ("distiller", "planner", "proposer", "reviewer")


class Open(BaseModel):
    """Keeps the keys that a newer factor-agent adds."""

    model_config = ConfigDict(extra="allow")


class CodeVersion(BaseModel):
    factor_agent: str = "unknown"
    opened_at: AwareDatetime | None = None


class Snapshot(BaseModel):
    files: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    versions: list[CodeVersion] = []


class Stop(BaseModel):
    by: str
    reason: str = ""


class RoundLog(BaseModel):
    round: Count
    quota: dict[str, int] = {}
    plan_issues: list[str] = []


class State(BaseModel):
    rounds: Count = 0
    calls: Count = 0
    stop: Stop | None = None
    log: list[RoundLog] = []


class Zoo(BaseModel):
    covered: list[str] = []
    not_covered: list[str] = []


class Direction(Open):
    mechanism_type: str = ""
    action: str = ""
    parent: str | None = ""
    direction: str = ""


class RefusedVersion(Open):
    item: Any = None
    stage: str = ""
    reasons: list[str] = Field(default_factory=list)
    hints: list[str] = Field(default_factory=list)


class Metrics(Open):
    ic_mean: Figure = None
    ic_t: Figure = None
    partial_ic_mean: Figure = None
    partial_ic_t: Figure = None
    nearest: str | None = None
    nearest_correlation: Figure = None
    nearest_known: str | None = None
    nearest_known_correlation: Figure = None
    decile_returns: list[Figure] = Field(default_factory=list)
    coverage: Figure = None


class LedgerLine(Open):
    round: Count
    candidate: dict[str, Any]
    status: str
    stage: str
    reasons: list[str]
    fingerprint: Annotated[str, Field(pattern="^[0-9A-Za-z_-]{0,128}$")] | None = None
    metrics: Metrics | None = None
    confirmation: Metrics | None = None
    stats: dict[str, Any] | None = None
    attempts: list[RefusedVersion] = Field(default_factory=list)
    direction: Direction | None = None
    graph: list[Any] | None = None

    def text(self, key: str) -> str:
        """A candidate that never parsed can hold anything under any key."""
        value = self.candidate.get(key)
        return value if isinstance(value, str) else ""


class DailyIC(BaseModel):
    ic: list[Figure]
    partial_ic: list[Figure]


class RoundIC(BaseModel):
    days: list[str]
    slots: dict[str, Any]
    """Each is a DailyIC, checked when it is asked for."""


class Event(BaseModel):
    version: Literal[1] = Field(1, alias="schema", exclude=True)
    time: AwareDatetime


class Opening(Event):
    type: Literal["start", "resume"]
    pid: Count
    host: str
    rounds: Count
    candidates: Count
    max_rounds: Count
    max_trials: Count
    patience: int
    t_threshold: Figure
    max_correlation: Figure
    min_coverage: Figure
    min_monotonicity: Figure
    min_ic: Figure = None
    trial_exponent: Figure = None


class Stopped(Event, Stop):
    type: Literal["stop"]


class InRound(Event):
    round: Count


class Pick(Open):
    trial: str


class Plan(InRound):
    type: Literal["plan"]
    directions: list[Direction]
    quota: dict[str, int]
    issues: list[str]
    picked: list[Pick] = []


class CallEvent(InRound):
    type: Literal["call_start", "call_end"]
    call: Count
    role: str
    model: str
    group: Count | None = None
    slots: list[int] = Field(default_factory=list)
    file: Annotated[str, Field(max_length=255)] | None = None
    seconds: Annotated[float, Field(ge=0, lt=1e9)] | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_hits: Count | None = None
    reasoning: Count | None = None
    truncated: bool | None = None
    error: str | None = None


class Gate(InRound):
    type: Literal["gate"]
    slot: Count
    step: str
    item: Any
    passed: bool
    stage: str | None = None
    reasons: list[str] = Field(default_factory=list)
    hints: list[str] = Field(default_factory=list)


class Review(InRound):
    type: Literal["review"]
    slot: Count
    consistent: bool
    reason: str
    rewrite: bool = False


class Evaluating(InRound):
    type: Literal["evaluation"]
    slots: list[int]


class Admission(InRound):
    type: Literal["admission"]
    slot: Count
    status: str
    stage: str
    reasons: list[str]
    threshold: Figure
    metrics: Metrics | None


class RoundEnd(InRound):
    type: Literal["round_end"]
    trials: int
    accepted: int


SlotEvent = Gate | Review | Admission
AnyEvent = Opening | Stopped | Plan | CallEvent | Gate | Review | Evaluating | Admission | RoundEnd
EVENT = TypeAdapter[AnyEvent](Annotated[AnyEvent, Field(discriminator="type")])


class Request(BaseModel):
    role: str | None = None
    model: str | None = None
    prompt: str | None = None


class Usage(BaseModel):
    input_tokens: Count | None = None
    output_tokens: Count | None = None


class Reply(BaseModel):
    text: str | None = None
    usage: Usage | None = None
    raw: Any = None


class CallLog(BaseModel):
    request: Request = Request()
    reply: Reply = Reply()


class HoldoutEntry(BaseModel):
    opened_at: AwareDatetime | None = None
    code_version: CodeVersion = CodeVersion()
    forced: bool = False


class HoldoutLock(BaseModel):
    opens: list[HoldoutEntry] = []


class Contribution(BaseModel):
    factor: str
    mode: str
    difference: Statistics = {}
    agreeing: dict[str, int | None] = {}


class SeedResult(BaseModel):
    seed: int | None = None
    rank_ic: Figure = None
    top_k_excess: Figure = None
    top_k_annualised: Figure = None
    long_short: Figure = None
    monotonicity: Figure = None


class Means(BaseModel):
    baseline: Statistics = {}
    with_accepted: Statistics = {}


class AcceptanceReport(BaseModel):
    difference: Statistics
    segment: str | None = None
    train_window: list[str] | None = None
    test_window: list[str] | None = None
    seeds: list[int] = []
    top_k: int | None = None
    accepted: dict[str, Any] = {}
    baseline: list[SeedResult] = []
    with_accepted: list[SeedResult] = []
    selection: bool | None = None
    forced: bool = False
    holdout_opens: list[HoldoutEntry] = []
    code_version: CodeVersion = CodeVersion()
    mean: Means = Means()
    contribution: list[Contribution] | None = None


class Scores(BaseModel):
    quality: Figure = None
    fertility: Figure = None
    novelty: Figure = None


class GraphNode(BaseModel):
    trial: str
    eligible: bool = True
    reason: str | None = None
    own: Scores = Scores()
    neighbourhood: Scores = Scores()
    propagated: Scores = Scores()


class TrialGraph(BaseModel):
    nodes: list[GraphNode] = []
