"""However a run is caught while it is written, it ends in the rows that one clean reading gives."""

import contextlib
import json
import tempfile
from pathlib import Path
from unittest import mock

from django.apps import apps
from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runs.ingest import reading, tails
from runs.models import Evaluation, Source, Transcript
from tests.factor_agent.synthetic import campaign as synthetic

ROUNDS = 4
CHANCES = {
    "events.jsonl": 0.02,
    "llm_log": 0.03,
    "ledger.jsonl": 0.4,
    "state.json": 0.3,
    "ic": 0.2,
    "memory": 0.3,
}


class CrashError(Exception):
    pass


class UnluckyCampaign(synthetic.Campaign):
    """Is read, and may crash, part of the way through some of its writes."""

    def __init__(self, args, interruptions, chooser, look):
        super().__init__(args)
        self.interruptions, self.chooser, self.look = list(interruptions), chooser, look

    def write(self, name, text, mode="w"):
        chance = CHANCES.get(name.partition("/")[0], 0)
        if self.interruptions and self.chooser.random() < chance:
            share, crashes, reader_dies_after = self.interruptions.pop()
            path, data = self.dir / name, text.encode()
            before = path.read_bytes() if path.exists() else b""
            atomic = name.startswith(("state.json", "llm_log"))
            if not atomic:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open(f"{mode}b") as file:
                    file.write(data[: int(len(data) * share)])
            self.look(reader_dies_after)
            if crashes:
                raise CrashError
            if mode == "a":
                with path.open("ab") as file:
                    file.write(data[path.stat().st_size - len(before) :])
                return
        super().write(name, text, mode)

    def resume(self):
        """As factor-agent does: back to the state file, with the ledger replaced by its counted lines."""
        state, ledger = self.dir / "state.json", self.dir / "ledger.jsonl"
        fresh = synthetic.Campaign(self.args).state
        self.state = (json.loads(state.read_text()) if state.exists() else fresh) | {
            "versions": self.state["versions"]
        }
        self.call_files = [name for name in self.call_files if (self.dir / "llm_log" / name).exists()]
        if ledger.exists():
            kept = ledger.read_bytes().splitlines(keepends=True)[: self.state["rounds"] * self.args.slots]
            ledger.with_suffix(".tmp").write_bytes(b"".join(kept))
            ledger.with_suffix(".tmp").replace(ledger)
        self.open(ROUNDS)

    def run_to_the_end(self):
        while not self.stopped:
            with contextlib.suppress(CrashError):
                self.resume()
                self.play_to(ROUNDS)
                self.stop()


def rows_of(run):
    """Everything stored about a run, without the ids that the database chose."""
    querysets = [
        *(run.candidates.all(), run.calls.all(), run.damage.all(), type(run).objects.filter(pk=run.pk)),
        *(model.objects.filter(candidate__run=run) for model in (Source, Evaluation)),
        Transcript.objects.filter(call__run=run),
    ]
    for model in apps.get_app_config("factor_agent").get_models():
        path = {"Campaign": "pk", "Step": "attempt__campaign", "Pick": "attempt__campaign"}.get(
            model.__name__, "campaign"
        )
        querysets.append(model.objects.filter(**{path: run.pk}))
    found = {}
    for rows in querysets:
        fields = [
            f.name
            for f in rows.model._meta.concrete_fields
            if not (f.is_relation or f.name in ("id", "revision", "rewrites"))
        ]
        fields = [name for name in fields if (rows.model.__name__, name) != ("Run", "name")]
        found[rows.model.__name__] = sorted(map(repr, rows.values(*fields)))
    return found


@contextlib.contextmanager
def killed_after(commits):
    """Ends a reading where a kill could: after some commits, with the next one rolled back."""
    real, left = reading.Reading.commit, iter(range(commits))

    @contextlib.contextmanager
    def commit(self, *consumed):
        with real(self, *consumed) as store:
            yield store
            if next(left, None) is None:
                raise CrashError

    with mock.patch.object(reading.Reading, "commit", commit), contextlib.suppress(CrashError):
        yield


interruption = st.tuples(
    st.sampled_from([0, 0.3, 0.6, 0.99, 1]), st.booleans(), st.integers(1, 20) | st.just(1000)
)


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    scenario=st.sampled_from(["finished", "later", "old"]),
    chooser=st.randoms(use_true_random=True),
    interruptions=st.lists(interruption, min_size=4, max_size=8),
)
def test_partial_readings_end_in_the_rows_of_one_clean_reading(ingest, scenario, chooser, interruptions):
    with tempfile.TemporaryDirectory() as scratch, transaction.atomic():
        args = synthetic.settings(Path(scratch), scenario, rounds=ROUNDS, slots=4, days=3)
        folder = args.out / "run"

        def look(commits):
            with killed_after(commits), mock.patch.object(tails, "BLOCK", 3000):
                ingest(folder)

        campaign = UnluckyCampaign(args, interruptions, chooser, look)
        campaign.run_to_the_end()
        followed = rows_of(ingest(folder))
        clean = rows_of(ingest(args.out))

        assert len(clean["Trial"]) == ROUNDS * 4
        for table in clean:
            assert followed[table] == clean[table], table
        transaction.set_rollback(True)
