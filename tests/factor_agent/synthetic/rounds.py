"""A synthetic campaign's rounds."""

import json
from statistics import NormalDist, fmean
from typing import Any

from tests.factor_agent.synthetic.files import Files
from tests.factor_agent.synthetic.parts import (
    FATES,
    FIELDS,
    KNOWN,
    LIMITS,
    MEMORY_EVERY,
    NAN,
    OPERATORS,
    REFERENCE,
    RETRIES,
    TYPES,
    WINDOWS,
    Json,
    Slot,
    digest,
    pretty,
    strict,
)


class Rounds(Files):
    def distil(self, number: int) -> None:
        if number == 1 or (number - 1) % MEMORY_EVERY or self.state["memory_round"] == number - 1:
            return
        memory = "\n".join(
            (
                "Working mechanism patterns",
                "- A field against its own history: it isolates surprise.",
                f"- Ratios on {FIELDS[number % 5]}: they carry no unit.",
                "Failure constraints",
                "- Leave the daily range alone: it is already known.",
                "Directional findings",
                f"- Extremes of {FIELDS[number % 3]} tended to reverse.",
            )
        )
        self.ask("distiller", [([], memory)])
        self.write(f"memory/round_{number:02d}.md", memory + "\n")
        self.write("memory.md", memory + "\n")
        self.state.update(memory=memory, memory_round=number - 1, memory_through=number - 1)
        self.save_state()

    def plan(self, number: int) -> tuple[Json, list[str]]:
        """Deal the round's slots. Round 3's planner runs out of tokens, and its empty reply is patched up."""
        kinds = sorted(self.rng.choices(TYPES, k=self.args.slots), key=TYPES.index)
        self.slots = []
        for n, kind in enumerate(kinds):
            self.deck = self.deck or self.rng.sample(
                list(FATES), counts=list(FATES.values()), k=sum(FATES.values())
            )
            action = (
                self.rng.choice(("new", "new", "mutation", "refinement"))
                if self.pool and number != 3
                else "new"
            )
            parent = "" if action == "new" else self.rng.choice(self.pool)[1 if self.later else 0]
            idea = f"Look for a {kind} effect in {self.rng.choice(FIELDS)}."
            self.slots.append(
                Slot(
                    n,
                    "accepted" if n == 0 and number <= 2 else self.deck.pop(),
                    {"mechanism_type": kind, "action": action, "parent": parent, "direction": idea},
                )
            )
        directions, quota = (
            [slot.direction for slot in self.slots],
            {kind: kinds.count(kind) for kind in TYPES},
        )
        issues = (
            ["planner: the reply is not JSON (Expecting value: line 1 column 1 (char 0)): ''"]
            if number == 3
            else []
        )
        self.ask("planner", [([], "" if issues else pretty(directions))])
        self.event(
            "plan",
            round=number,
            directions=directions,
            quota=quota,
            issues=issues,
            **({"picked": []} if self.later else {}),
        )
        return quota, issues

    def draft(self, number: int, slot: Slot) -> None:
        top, bottom = self.rng.choices(FIELDS[:4], k=2) if self.rng.random() < 0.7 else ("volume", "volume")
        operator, window = self.rng.choice(OPERATORS), self.rng.choice(WINDOWS)
        slot.item = {
            "hypothesis": f"Traders are slow to price a {top} that strays from its past — a made-up story.",
            "mechanism_type": slot.direction["mechanism_type"],
            **({"expected_sign": 1} if self.old else {}),
            "horizon_rationale": "The gap closes in about a week.",
            **({"reference": "none"} if self.old else {}),
            "description": f"{top} over the {window}-day {operator} of {bottom}, idea {number}.{slot.number}",
            "code": f"base = {operator}({bottom}, {window})\nalpha = {top} / base",
        }
        inputs = list(dict.fromkeys((top, bottom)))
        graph: list[Any] = [["Input", [["name", f"adj{name.title()}"]], [], None] for name in inputs]
        graph += [
            [operator, [["window", window]], [len(inputs) - 1], None],
            ["Div", [], [0, len(inputs)], None],
        ]
        slot.built = {
            "fingerprint": digest(json.dumps(graph)),
            "graph": graph,
            "stats": {
                "nodes": len(graph),
                "operators": 2,
                "free_parameters": 0,
                "free_parameter_ratio": 0.0,
                "base_fields": sorted(inputs),
                "dimension": "pure number",
            },
        }
        if slot.fate == "garbled":
            slot.item = "a sentence where an object was due"

    def refusal(self, slot: Slot, step: str) -> str | None:
        shared = ", ".join(label for label, _ in self.pool[-2:]) or KNOWN
        misnamed = f"line {self.rng.randint(1, 2)}: name Smooth is not in the vocabulary"
        misnamed += " (its fields, operators and builtins)"
        return {
            "garbled": "a candidate must be a JSON object, got str",
            "copy": f"the factor rewrites {KNOWN}: Div(Sub(high, low), open) is the whole of it; try "
            "something else",
            "subtree": f"the factor shares a {self.rng.randint(6, 9)}-node subtree with {shared}, "
            "more than the limit of 5: "
            "Div(close, WindowedAvg(close, 20)); avoid that expression",
            "duplicate": "the graph is a duplicate: an earlier candidate ranks the same way",
            "unbuilt": "graph build failed: TypeError: an operator was given a bare number",
            "misnamed": misnamed,
            "fixed": misnamed if step == "proposed" else None,
        }.get(slot.fate)

    def propose(self, number: int, slots: list[Slot], step: str) -> None:
        for slot in slots:
            self.draft(number, slot)
        self.ask_groups("proposer", [(slot, slot.item) for slot in slots])
        for slot in slots:
            slot.progress, reason = step, self.refusal(slot, step)
            stage = reason and ("parse" if slot.fate == "garbled" else "gate")
            reasons, hints = (
                [reason] if reason else [],
                ["wrap numbers in ConstantOp"] if slot.fate == "unbuilt" else [],
            )
            self.event(
                "gate",
                round=number,
                slot=slot.number,
                step=step,
                item=slot.item,
                passed=not reason,
                stage=stage,
                reasons=reasons,
                hints=hints,
            )
            if reason:
                slot.built, slot.outcome = {}, {"status": "failed", "stage": stage, "reasons": reasons}
                slot.attempts.append(
                    {
                        "item": slot.item,
                        "stage": stage,
                        "reasons": reasons,
                        **({} if self.old else {"hints": hints}),
                    }
                )

    def review(self, number: int, slots: list[Slot], rewrite: bool, cut: str = "") -> None:
        bad = ("inconsistent",) if rewrite else ("inconsistent", "rewritten")
        verdicts = [
            (
                slot,
                {
                    "reason": "the code ignores the hypothesis"
                    if slot.fate in bad
                    else "text and code agree",
                    "consistent": slot.fate not in bad,
                },
            )
            for slot in slots
        ]
        self.ask_groups("reviewer", verdicts, cut)
        for slot, verdict in [] if cut else verdicts:
            slot.progress = "consistent" if verdict["consistent"] else "inconsistent"
            self.event("review", round=number, slot=slot.number, **verdict, rewrite=rewrite)
            if not verdict["consistent"]:
                refused = {
                    "stage": "review",
                    "reasons": [f"the reviewer found it inconsistent: {verdict['reason']}"],
                }
                slot.outcome = {"status": "rejected", **refused}
                if not rewrite:
                    slot.attempts.append(
                        {"item": slot.item, **refused, **({} if self.old else {"hints": []})}
                    )

    def score(self, slot: Slot, bar: float, count: int) -> tuple[Json, list[str]]:
        """Metrics that earn the slot its fate, and admission's reason."""
        rng, fate = self.rng, "twin" if self.old and slot.fate == "known_twin" else slot.fate
        sign = 1 if self.old else rng.choice((1, -1))
        t = bar + rng.uniform(0.2, 2.5) if fate in ("accepted", "bumpy") else rng.uniform(-1, bar - 0.1)
        ranks = (
            (2, 7, 0, 5, 9, 1, 8, 3, 6, 4) if fate == "bumpy" else (0, 2, 1, 3, 4, 5, 7, 6, 8, 9)
        )  # Spearman 0.18 or 0.98
        near, known = (
            rng.choice((1, -1)) * (rng.uniform(0.72, 0.97) if fate == twin else rng.uniform(0.02, 0.6))
            for twin in ("twin", "known_twin")
        )
        nearest = rng.choice(self.pool)[0] if self.pool and rng.random() < 0.7 else REFERENCE
        ic = sign * (0.002 + 0.003 * abs(t))
        metrics: Json = {
            "ic_mean": ic,
            "ic_t": ic / 0.0026,
            "partial_ic_mean": sign * 0.0022 * t,
            "partial_ic_t": sign * t,
            "nearest": nearest,
            "nearest_correlation": near,
            **({} if self.old else {"nearest_known": KNOWN, "nearest_known_correlation": known}),
            "decile_returns": [0.002 + sign * (rank - 4.5 + rng.uniform(-0.4, 0.4)) * 2e-4 for rank in ranks],
            "coverage": rng.uniform(0.1, 0.45) if fate == "sparse" else rng.uniform(0.8, 1),
            "n_days": len(self.days) - 1,
            "start": self.days[0],
            "end": self.days[-1],
            **({"pool_share": near * near, "overlaps": [[nearest, near]]} if self.later else {}),
        }
        if fate == "flat":
            metrics.update({key: NAN for key in metrics if "ic_" in key}, decile_returns=[NAN] * 10, n_days=0)
        reasons = {
            "accepted": [],
            "sparse": [f"coverage {metrics['coverage']:.2f} (share of members with a value) is below 0.5"],
            "flat": ["the training IC +nan gives the factor no direction"],
            "twin": [
                f"cross-sectional correlation {near:+.2f} with {nearest} is above 0.7 in absolute value"
            ],
            "known_twin": [
                f"cross-sectional correlation {known:+.2f} with {KNOWN}, sampled on one training date in 5, "
                "is above 0.7 in absolute value"
            ],
            "bumpy": ["decile monotonicity 0.18 (rank correlation, direction applied) is below 0.6"],
        }.get(
            fate,
            [
                f"the partial IC's Newey-West t {t:.2f} (net of the pool, direction applied) is below "
                f"the threshold "
                f"{bar:.2f} at {count} evaluated trial(s)"
                + ("" if self.old else ", each counted in both directions")
            ],
        )
        return metrics, reasons

    def daily(self, mean: float) -> list[float | None]:
        """A daily series with this mean, its first day unscored."""
        noise = [self.rng.uniform(-0.06, 0.06) for _ in self.days[1:]]
        shift = mean - fmean(noise)
        return [None, *(None if mean != mean else round(value + shift, 8) for value in noise)]

    def evaluate(self, number: int, slots: list[Slot]) -> None:
        self.event("evaluation", round=number, slots=[slot.number for slot in slots])
        self.tick(60, 180)
        scored = [slot for slot in slots if slot.fate != "uncompiled"]
        count, normal = self.evaluated + len(scored), NormalDist()
        bar = -normal.inv_cdf(normal.cdf(-LIMITS["t_threshold"]) / (2 * max(count, 1)))
        series = {}
        for slot in scored + [slot for slot in slots if slot.fate == "uncompiled"]:
            if slot.fate == "uncompiled":
                slot.outcome = {
                    "status": "failed",
                    "stage": "evaluate",
                    "reasons": ["RuntimeError: compilation failed"],
                    "metrics": None,
                }
            else:
                metrics, reasons = self.score(slot, bar, count)
                slot.outcome = {
                    "status": "rejected" if reasons else "accepted",
                    "stage": "admission",
                    "reasons": reasons,
                    "metrics": metrics,
                }
                series[str(slot.number)] = {
                    "ic": self.daily(metrics["ic_mean"]),
                    "partial_ic": self.daily(metrics["partial_ic_mean"]),
                }
            self.event(
                "admission",
                round=number,
                slot=slot.number,
                **strict(slot.outcome),
                threshold=bar if slot.outcome["metrics"] else None,
            )
        if series and not self.old:
            self.write(f"ic/round_{number:02d}.json", json.dumps({"days": self.days, "slots": series}))

    def record(self, number: int, slot: Slot) -> Json:
        metrics = slot.outcome.get("metrics")
        confirmation = metrics and {**metrics, "start": "2015-01-02", "end": "2015-12-22"}
        return {
            "round": number,
            "candidate": slot.item if isinstance(slot.item, dict) else {"raw": slot.item},
            **{key: slot.outcome[key] for key in ("status", "stage", "reasons")},
            "fingerprint": slot.built.get("fingerprint"),
            "metrics": metrics,
            "stats": slot.built.get("stats"),
            "attempts": slot.attempts,
            "direction": slot.direction,
            "graph": slot.built.get("graph"),
            **({"confirmation": confirmation} if self.later else {}),
        }

    def play(self, cut: str = "") -> None:
        """`cut` ends the round at the review ("waiting", "error") or before the "state" is saved."""
        number = self.state["rounds"] + 1
        self.distil(number)
        quota, issues = self.plan(number)
        self.propose(number, self.slots, "proposed")
        for _ in range(RETRIES):
            self.propose(number, [slot for slot in self.slots if not slot.built], "fixed")
        self.review(number, [slot for slot in self.slots if slot.built], False, "" if cut == "state" else cut)
        if cut in ("waiting", "error"):
            return
        again = [slot for slot in self.slots if slot.progress == "inconsistent"]
        self.propose(number, again, "rewritten")
        self.review(number, again, True)
        self.evaluate(number, [slot for slot in self.slots if slot.progress == "consistent"])
        records = [self.record(number, slot) for slot in self.slots]
        self.write("ledger.jsonl", "".join(json.dumps(record) + "\n" for record in records), "a")
        if cut:
            return
        accepted = [
            (f"{r['candidate']['description']} (accepted in round {number})", f"T{number}-{n + 1:02d}")
            for n, r in enumerate(records)
            if r["status"] == "accepted"
        ]
        self.pool += accepted
        self.evaluated += sum(r["metrics"] is not None for r in records)
        self.state["rounds"] = number
        self.state["log"].append(
            {"round": number, "quota": quota, "plan_issues": issues, "accepted": len(accepted)}
        )
        self.save_state()
        self.event("round_end", round=number, trials=len(records), accepted=len(accepted))
        self.slots = []

    def play_to(self, rounds: int) -> None:
        while self.state["rounds"] < rounds:
            self.play()
