from portal.cli.client import connect
from portal.cli.output import answer, command, table
from runs.alerts.cli import alerts_table


@command()
def overview() -> None:
    """Show what is running, what needs attention, recent bests and cloud credits."""
    home = connect().get("home/")
    running = [
        [r["id"], r["name"], r["state"], r["best_score"], _minutes(r["seconds_left"]), r["spend"]]
        for r in home["running"]
    ]
    bests = [[b["run"], b["name"], b["number"], b["score"]] for b in home["bests"]]
    credits = [[c["name"], c["team"], "unknown" if c["left"] is None else c["left"]] for c in home["credits"]]
    parts = [
        home["no_worker"],
        table(["RUN", "NAME", "STATE", "BEST", "LEFT", "SPEND"], running)
        if running
        else "Nothing is running.",
        home["attention"] and alerts_table([entry["alert"] for entry in home["attention"]]),
        bests and table(["RUN", "RECENT BEST", "CANDIDATE", "SCORE"], bests),
        credits and table(["ACCOUNT", "TEAM", "CREDITS"], credits),
    ]
    answer(home, "\n\n".join(str(part) for part in parts if part))


def _minutes(seconds: float | None) -> str:
    return "unknown" if seconds is None else f"{seconds / 60:,.1f} min"
