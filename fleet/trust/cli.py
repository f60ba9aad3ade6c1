from portal.cli.client import connect
from portal.cli.output import answer, command, notice, table
from runs.cli import Document, run_argument


@command()
@run_argument
def winners(run_id: int) -> None:
    """Show a run's finalists with their repeats and hold-out scores, and what was flagged."""
    found = connect().get(f"runs/{run_id}/winners/")
    if found["checking"]:
        notice("More evaluations are under way.")
    rows = [_row(winner) for winner in (*found["finalists"], *found["flagged"])]
    answer(found, table(["CANDIDATE", "SCORE", "HOLD-OUT", "NOTE"], rows) if rows else "No candidate yet.")


def _row(winner: Document) -> list[object]:
    holdout = winner["holdout"] and (winner["holdout"]["score"] if winner["holdout"]["valid"] else "invalid")
    note = f"Flagged {winner['flag']}. {winner['objection']}" if winner["flag"] else winner["summary"]
    return [winner["number"], winner["score"], holdout, note]
