"""A whole synthetic campaign, with its Acceptance reports."""

import argparse
import json
import os
from datetime import UTC, datetime
from statistics import fmean

from tests.factor_agent.synthetic.parts import (
    SEEDS,
    STATISTICS,
    Json,
    digest,
    pretty,
)
from tests.factor_agent.synthetic.rounds import Rounds


class Campaign(Rounds):
    def models(self, rank_ic: float, excess: float) -> list[Json]:
        results = []
        for seed in SEEDS:
            ic, top = rank_ic + self.rng.uniform(-4e-4, 4e-4), excess + self.rng.uniform(-3e-5, 3e-5)
            results.append(
                {
                    "seed": seed,
                    "rank_ic": ic,
                    "ic": ic * 0.8,
                    "monotonicity": 0.6 + ic * 8,
                    "long_short": top * 2,
                    "top_k_return": top + 0.002,
                    "top_k_excess": top,
                    "top_k_annualised": (top + 1.002) ** (252 / 5) - 1,
                    "decile_returns": [0.002 + top * (n - 4.5) / 4.5 for n in range(10)],
                    "n_days": 245,
                    "run": f"models/s{seed}",
                }
            )
        return results

    def report(self, segment: str, labels: list[str], gain: tuple[float, float]) -> None:
        """Write one report in which the factors move the rank IC and the top-k excess by `gain`."""

        def mean(results: list[Json]) -> Json:
            return {name: fmean(result[name] for result in results) for name in STATISTICS}

        def change(before: list[Json], after: list[Json]) -> Json:
            return {name: value - mean(before)[name] for name, value in mean(after).items()}

        self.tick(3600, 7200)
        selection, holdout = len(labels) < len(self.pool), segment == "holdout"
        if holdout:
            self.opens.append(
                {
                    "opened_at": self.clock.isoformat(timespec="seconds"),
                    "code_version": self.code_version(),
                    "forced": bool(self.opens),
                }
            )
            self.write(
                "holdout.lock",
                pretty(
                    {
                        "segment": {"name": "holdout", "start": "2017-01-03", "end": "2017-12-29"},
                        "opens": self.opens,
                    }
                ),
            )
            self.tick(300, 600)
        base, full = self.models(0.03, 0.001), self.models(0.03 + gain[0], 0.001 + gain[1])
        parts: list[Json] = []
        table: list[Json] = []
        for label in [] if holdout or selection or len(labels) > 50 else labels:
            for mode in ("drop_one", "add_one"):
                other = self.models(
                    0.03 + gain[0] * self.rng.uniform(0.3, 1.1), 0.001 + gain[1] * self.rng.uniform(0.3, 1.1)
                )
                without, with_factor = (other, full) if mode == "drop_one" else (base, other)
                moved = change(without, with_factor)
                parts.append({"factor": label, "mode": mode, "without": without, "with_factor": with_factor})
                table.append(
                    {
                        "factor": label,
                        "mode": mode,
                        "difference": moved,
                        "agreeing": {
                            name: sum(
                                (b[name] > a[name]) == (moved[name] > 0)
                                for a, b in zip(without, with_factor, strict=False)
                            )
                            for name in STATISTICS
                        },
                    }
                )
        year, chosen = 2017 if holdout else 2016, set(labels)
        report = {
            "segment": segment,
            "train_window": [self.days[0], f"{year - 1}-12-22"],
            "test_window": [f"{year}-01-04", f"{year}-12-21"],
            "seeds": SEEDS,
            "top_k": 100,
            "accepted": {label: f"accepted_{n}" for n, (label, _) in enumerate(self.pool) if label in chosen},
            "baseline": base,
            "with_accepted": full,
            "selection": selection,
            "forced": holdout and self.opens[-1]["forced"],
            "holdout_opens": self.opens if holdout else [],
            "code_version": self.code_version(),
            "contributions": parts,
            "mean": {"baseline": mean(base), "with_accepted": mean(full)},
            "difference": change(base, full),
            "contribution": sorted(table, key=lambda row: -row["difference"]["rank_ic"]),
        }
        name = segment + ("_" + digest(json.dumps(sorted(labels)))[:12] if selection else "")
        missing = ("selection", "contributions", "contribution") if self.old else ()
        self.write(
            f"acceptance/{name}.json",
            pretty({key: value for key, value in report.items() if key not in missing}),
        )
        self.write(f"acceptance/{name}.md", f"# Acceptance: {segment}\n\nStand-in for the readable copy.\n")

    def run(self) -> None:
        scenario, rounds = self.args.scenario, self.args.rounds
        if scenario == "resumed":  # stop at the limit; resume with a higher one and fail; resume again
            self.open(rounds - 2)
            self.play_to(rounds - 2)
            self.stop()
            self.open(rounds + 2)
            self.play()
            self.play(cut="error")
        self.open(rounds + 2 if scenario in ("running", "crashed", "resumed") else rounds)
        self.play_to(rounds)
        labels = [label for label, _ in self.pool]
        if scenario == "running":
            self.play(cut="waiting")
        elif scenario == "crashed":  # a power cut: the state is a round behind and both logs lose their tails
            self.play(cut="state")
            self.tear("events.jsonl")
            self.tear("ledger.jsonl")
        elif scenario != "resumed":
            self.stop()
            self.report("validation", labels, (0.004, 3e-4))
        if scenario == "finished":
            self.report("validation", labels[:1], (0.002, -2e-4))
            self.report("holdout", labels, (-0.002, -2e-4))
            self.report("holdout", labels[:1], (0.002, 2e-4))
        for name, when in self.times.items():
            os.utime(self.dir / name, (when.timestamp(),) * 2)


def settings(
    out,
    scenario="finished",
    *,
    rounds=6,
    slots=8,
    days=40,
    seed=0,
    host="sample-host",
    pid=4242,
    start=datetime(2026, 11, 2, 8, tzinfo=UTC),
):
    return argparse.Namespace(**locals())


def write_run(out, scenario="finished", **options):
    """Writes `out`/run. The scenarios are finished, running, crashed, resumed, old and later."""
    Campaign(settings(out, scenario, **options)).run()
    return out / "run"
