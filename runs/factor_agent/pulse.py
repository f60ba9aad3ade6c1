"""What the events so far say about a campaign, kept up as each arrives so that none is read twice."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel

from runs.factor_agent import formats

PACED_BY_ROUNDS = 3


class Tokens(BaseModel):
    """Each count is null if no call reported it. Cache hits are part of input, and reasoning of output."""

    input: int | None = None
    output: int | None = None
    cache_hits: int | None = None
    reasoning: int | None = None

    @classmethod
    def of(cls, call: formats.CallEvent) -> Self:
        return cls(
            input=call.input_tokens,
            output=call.output_tokens,
            cache_hits=call.cache_hits,
            reasoning=call.reasoning,
        )

    @classmethod
    def sum(cls, parts: list["Tokens"]) -> Self:
        known = {
            name: [n for part in parts if (n := getattr(part, name)) is not None] for name in cls.model_fields
        }
        return cls(**{name: sum(counts) for name, counts in known.items() if counts})

    @property
    def total(self) -> int | None:
        return None if self.input is None and self.output is None else (self.input or 0) + (self.output or 0)


class Pulse(BaseModel):
    openings: int = 0
    opening: formats.Opening | None = None
    stopped_at: datetime | None = None
    phase: str | None = None
    last_event: datetime | None = None
    last_answer: datetime | None = None
    last_asked: datetime | None = None
    last_evaluation: datetime | None = None
    round_began: datetime | None = None
    round_seconds: list[float] = []
    tokens: Tokens = Tokens()

    def follow(self, event: formats.AnyEvent) -> None:
        self.last_event = time = event.time
        if isinstance(event, formats.Gate | formats.Review | formats.Plan):
            self.phase = "asking"
        elif isinstance(event, formats.Admission):
            self.phase = "evaluating"
        elif isinstance(event, formats.Evaluating):
            self.phase, self.last_evaluation = "evaluating", time
        elif isinstance(event, formats.CallEvent):
            self.phase, self.last_asked = "asking", time
            if event.type == "call_end" and not event.error:
                self.last_answer = time
                self.tokens = Tokens.sum([self.tokens, Tokens.of(event)])
        elif isinstance(event, formats.RoundEnd):
            if self.round_began:
                seconds = (time - self.round_began).total_seconds()
                self.round_seconds = [*self.round_seconds, seconds][-PACED_BY_ROUNDS:]
            self.phase, self.round_began = "planning", time
        elif isinstance(event, formats.Opening):
            self.openings += 1
            self.opening, self.stopped_at, self.phase = event, None, "planning"
            self.round_began = self.last_asked = time
        else:
            self.stopped_at = time
