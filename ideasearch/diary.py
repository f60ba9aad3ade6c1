"""IdeaSearch's diary, in English or Chinese, from a file or from a job's log as it grows."""

import re
from collections.abc import Iterator

from pydantic import BaseModel

TAIL_START = "--- IdeaSearch diary tail ---"
TAIL_END = "--- end diary tail ---"
CAUSE_LENGTH = 500

_NUMBER = r"(-?[0-9]{1,300}\.[0-9]+)"
_EVENTS = {
    "cycles": "each island will evolve for|此次运行每个岛屿会演化",
    "started": "Distributed interaction count|已分发交互次数为",
    "scored": "this round, total score updated to|此轮评分为",
    "stored": "have been scored and added to Island|个新文件已评分并加入",
    "rejected": "no qualified ideas were generated|没有生成可递交",
    "model_errors": "Did not obtain all expected ideas|因异常没有获得",
    "evaluator_errors": "Error occurred when calling the evaluation function|的评估函数时发生错误",
    "migrations": "Redistribution of ideas among islands is complete|重分布已完成",
}
_EVENT = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _EVENTS.items()))
_BEST = re.compile(f"(?:Overall quality score of [a-z ]{{1,40}}: |整体质量[评得]分为[：: ]*){_NUMBER}")
_MODEL_CAUSE = re.compile("的回答.{0,12}时发生错误")
_ISLAND = re.compile(r"[\[【](?:Island )?([0-9]{1,6})")


class Tally(BaseModel):
    cycles: int = 0
    started: int = 0
    scored: int = 0
    stored: int = 0
    rejected: int = 0
    model_errors: int = 0
    evaluator_errors: int = 0
    migrations: int = 0
    best: float | None = None
    """To two decimals, as the diary gives it."""
    model_cause: str = ""
    evaluator_cause: str = ""

    cause_follows: str = ""
    in_tail: bool = False

    @property
    def failed(self) -> int:
        return self.model_errors + self.evaluator_errors

    @property
    def mostly_failed(self) -> bool:
        return self.failed > self.scored

    @property
    def finished(self) -> int:
        return self.scored + self.failed

    def read(self, text: str) -> None:
        """Take in more whole lines."""
        for line in _lines(text):
            line = line.strip()
            if line in (TAIL_START, TAIL_END):  # a failing job prints its last lines a second time
                self.in_tail = line == TAIL_START
            elif line and not self.in_tail:
                self._read_line(line)

    def _read_line(self, line: str) -> None:
        if self.cause_follows:
            setattr(self, self.cause_follows, line[:CAUSE_LENGTH])
            self.cause_follows = ""
        elif event := _event_in(line):
            setattr(self, event, getattr(self, event) + 1)
            if event == "evaluator_errors":
                self.evaluator_cause = line[:CAUSE_LENGTH]
                self.cause_follows = "evaluator_cause" if line.endswith((":", "：")) else ""
        elif best := _BEST.search(line):
            self.best = float(best[1])
        elif _MODEL_CAUSE.search(line):
            self.cause_follows = "model_cause"


def births(diary: str) -> list[tuple[int, int]]:
    """The island and cycle, both from 1, of each idea that a model wrote, in the order they were stored."""
    found, cycle = [], 0
    for line in _lines(diary):
        event = _event_in(line)
        cycle += event == "cycles"
        if event == "stored" and (island := _ISLAND.match(line)):
            found.append((int(island[1]), cycle))
    return found


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(".+", text))


def _event_in(line: str) -> str | None:
    found = _EVENT.search(line) if line.startswith(("[", "【")) else None
    return found.lastgroup if found else None
