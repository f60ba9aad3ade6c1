"""A synthetic campaign's files, openings and model calls."""

import argparse
import json
import os
import random
from datetime import date, datetime, timedelta
from typing import Any

from tests.factor_agent.synthetic.parts import (
    FIELDS,
    GROUPS,
    KNOWN,
    LIMITS,
    MEMORY_EVERY,
    OPERATORS,
    REFERENCE,
    RETRIES,
    TOKENS,
    WINDOWS,
    Json,
    Slot,
    digest,
    pretty,
)


class Files:
    """A pretend campaign on a pretend clock, writing its files in the order a real one does."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.dir, self.clock = args, args.out / "run", args.start
        self.old, self.later = args.scenario == "old", args.scenario == "later"
        self.rng = random.Random(f"{args.seed}/{args.scenario}")
        self.state: Json = {
            "rounds": 0,
            "memory": "",
            "memory_round": 0,
            "memory_through": 0,
            "calls": 0,
            "log": [],
            "stop": None,
            "versions": [],
        }
        self.times: dict[str, datetime] = {}  # last write of every file
        self.deck: list[str] = []
        self.call_files: list[str] = []
        self.slots: list[Slot] = []
        self.pool: list[tuple[str, str]] = []  # accepted factors of written rounds: label and trial id
        self.opens: list[Json] = []
        self.stopped = False
        self.max_rounds = self.call_id = self.evaluated = 0
        weekdays = (
            day for n in range(args.days * 2 + 7) if (day := date(2012, 1, 3) + timedelta(n)).weekday() < 5
        )
        self.days = [day.isoformat() for day, _ in zip(weekdays, range(args.days), strict=False)]

    # Files

    def tick(self, low: float, high: float) -> None:
        self.clock += timedelta(seconds=self.rng.uniform(low, high))

    def write(self, name: str, text: str, mode: str = "w") -> None:
        path = self.dir / name
        if name not in self.times:
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8", newline="\n") as out:
            out.write(text)
        self.times[name] = self.clock

    def tear(self, name: str) -> None:
        """Cut the end off a file's last line."""
        os.truncate(self.dir / name, (self.dir / name).stat().st_size - 40)

    def event(self, kind: str, **fields: Any) -> None:
        self.tick(0.001, 0.02)
        if not self.old:
            line = {"schema": 1, "type": kind, "time": self.clock.isoformat(), **fields}
            self.write("events.jsonl", json.dumps(line, ensure_ascii=False, allow_nan=False) + "\n", "a")

    def save_state(self) -> None:
        self.state["calls"] = len(self.call_files)
        self.write(
            "state.json",
            pretty({k: v for k, v in self.state.items() if not (self.old and k == "memory_through")}),
        )

    def code_version(self) -> Json:
        commit = digest(f"commit {len(self.state['versions']) > 1}")[:40]
        return {
            "factor_agent": commit,
            "quantlab": digest("quantlab")[:40] + "+dirty",
            "quantlab_version": "0.2.0",
        }

    # Opening and stopping

    def open(self, max_rounds: int) -> None:
        """Start or resume; a resume sets aside the calls made since the state was last written."""
        self.tick(600, 900)
        versions, self.max_rounds, self.call_id, self.stopped = self.state["versions"], max_rounds, 0, False
        versions.append({})
        versions[-1] = {**self.code_version(), "opened_at": self.clock.isoformat(timespec="seconds")}
        files = {
            "fields/bars.yaml": "family: price_volume\ndescription: made-up daily bars\nbar: true\nfields:\n"
            + "".join(f"  - name: {name}\n    column: adj{name.title()}\n" for name in FIELDS),
            "operators/basic.yaml": f"parameters:\n  window: {list(WINDOWS)}\noperators:\n"
            + "".join(f"  - name: {name}\n    class: KunQuant.ops.{name}\n" for name in ("Div", *OPERATORS)),
            "prompts/review/terse.txt": "Judge each of these.\n{data}\n{candidates}\n",
        }
        if len(versions) == 1:
            for name, text in files.items():
                self.write(f"snapshot/{name}", text)
        settings = {} if self.old else {"settings": {"context": {"recent_rounds": 5}}}
        self.write(
            "snapshot.json",
            pretty({"files": {n: digest(t) for n, t in files.items()}, **settings, "versions": versions}),
        )
        limits = {
            "candidates": self.args.slots,
            "max_rounds": max_rounds,
            "max_trials": (max_rounds + 10) * self.args.slots,
            "patience": self.args.rounds + 10,
        }
        if not self.old:
            sections = {
                "admission": LIMITS,
                "round": {**limits, "retries": RETRIES, "memory_every": MEMORY_EVERY},
            }
            self.write(
                f"config/open-{len(versions)}.yaml",
                "# Synthetic and abridged.\nrun_dir: runs/sample\n"
                + "".join(
                    f"{name}:\n" + "".join(f"  {k}: {v}\n" for k, v in values.items())
                    for name, values in sections.items()
                ),
            )
        dropped, self.call_files = (
            self.call_files[self.state["calls"] :],
            self.call_files[: self.state["calls"]],
        )
        for name in dropped:
            (self.dir / "llm_log/dropped").mkdir(exist_ok=True)
            (self.dir / "llm_log" / name).replace(self.dir / "llm_log/dropped" / name)
            self.times[f"llm_log/dropped/{name}"] = self.times.pop(f"llm_log/{name}")
        opening = {
            "pid": self.args.pid + len(versions) - 1,
            "host": self.args.host,
            "versions": versions[-1],
            "rounds": self.state["rounds"],
            **limits,
            **LIMITS,
            **({"trial_exponent": 1.0, "confirm_t": 2.0} if self.later else {}),
        }
        if len(versions) == 1:
            self.event("start", **opening)
        else:
            self.event("resume", **opening, dropped=self.state["rounds"] + 1 if dropped else None)
        self.slots = []
        self.write("zoo.json", pretty({"covered": [KNOWN], "not_covered": [REFERENCE]}))

    def stop(self) -> None:
        self.state["stop"] = {
            "by": "max_rounds",
            "reason": f"the round limit of {self.max_rounds} rounds is reached",
        }
        self.save_state()
        self.event("stop", **self.state["stop"])
        self.stopped = True

    # LLM calls

    def ask(self, role: str, replies: list[tuple[list[Slot], str]], cut: str = "") -> None:
        """The calls overlap. With `cut`, the last to end is left "waiting" or ends in an "error"."""
        sent = []
        for slots, text in replies:
            self.call_id += 1
            call = {
                "call": self.call_id,
                "round": self.state["rounds"] + 1,
                "role": role,
                "model": f"sample-{role}",
                "group": self.group(slots[0]) if slots else None,
                "slots": [slot.number for slot in slots],
            }
            self.event("call_start", **call)
            sent.append((call, text, self.clock))
        self.rng.shuffle(sent)
        for call, text, began in sent:
            self.tick(8, 45)
            seconds = (self.clock - began).total_seconds()
            if cut and call is sent[-1][0]:
                if cut == "error":
                    self.event(
                        "call_end",
                        **call,
                        file=None,
                        seconds=seconds,
                        **dict.fromkeys(TOKENS.values()),
                        truncated=None,
                        empty=False,
                        error="APIConnectionError: the connection was reset",
                    )
                return
            name, facts = self.log_call(call, text)
            self.event(
                "call_end", **call, file=name, seconds=seconds, **facts, empty=not text.strip(), error=None
            )

    def log_call(self, call: Json, text: str) -> tuple[str, Json]:
        """Each role answers in another provider's shape."""
        role, used, made = call["role"], self.rng.randint(2000, 9000), 40 + len(text) // 4
        cached, thought = (
            self.rng.choice((0, used // 2)),
            None if self.args.scenario == "running" else made // 3,
        )
        facts: Json = {
            "input_tokens": used,
            "output_tokens": made,
            "cache_hits": cached,
            "reasoning": None,
            "truncated": not text,
        }
        raw: Json = {}
        if role == "planner":
            raw = {
                "content": [
                    {"type": "thinking", "thinking": "Spread the slots."},
                    {"type": "text", "text": text},
                ],
                "stop_reason": "end_turn" if text else "max_tokens",
                "usage": {
                    "input_tokens": used - cached,
                    "cache_read_input_tokens": cached,
                    "output_tokens": made,
                },
            }
        elif role == "distiller":
            facts.update(cache_hits=None, truncated=None)
        else:
            facts["reasoning"] = thought
            raw = {
                "choices": [
                    {
                        "finish_reason": "stop",
                        "message": {"content": text, "reasoning_content": "Keep it simple."},
                    }
                ],
                "usage": {
                    "prompt_tokens": used,
                    "completion_tokens": made,
                    "prompt_tokens_details": {"cached_tokens": cached},
                    "completion_tokens_details": {"reasoning_tokens": thought} if thought else None,
                },
            }
        name = f"{len(self.call_files) + 1:06d}-{role}.json"
        self.call_files.append(name)
        prompt = f"Stand-in {role} prompt.\nRound: {call['round']}\n<slots>{call['slots']}</slots>\n"
        self.write(
            f"llm_log/{name}",
            pretty(
                {
                    "request": {
                        "role": role,
                        "model": call["model"],
                        "prompt": prompt,
                        "params": {"max_tokens": 16000},
                    },
                    "reply": {
                        "text": text,
                        "usage": {"input_tokens": used, "output_tokens": made},
                        **({"cost": 0.01} if self.old else {}),
                        "model_id": call["model"] + "-001",
                        "raw": json.dumps(raw) if raw else "",
                    },
                },
                ascii_only=False,
            ),
        )
        return name, facts

    def group(self, slot: Slot) -> int:
        return slot.number // -(-len(self.slots) // GROUPS)

    def ask_groups(self, role: str, answers: list[tuple[Slot, Any]], cut: str = "") -> None:
        groups = [[pair for pair in answers if self.group(pair[0]) == n] for n in range(GROUPS)]
        self.ask(
            role,
            [
                (
                    [slot for slot, _ in pairs],
                    "```json\n"
                    + pretty(
                        [
                            {"number": n, **answer} if role == "reviewer" else answer
                            for n, (_, answer) in enumerate(pairs, 1)
                        ],
                        ascii_only=False,
                    )
                    + "```",
                )
                for pairs in groups
                if pairs
            ],
            cut,
        )
