"""One pass over a run directory."""

from runs.factor_agent.models import Campaign
from runs.factor_agent.reading import call_files, documents, events, ledger
from runs.factor_agent.views.health import state_of
from runs.ingest.contract import Layout, Liveness, Process, Reader, Reading, Status
from runs.models import RunState

FORMAT = "factor-agent"
CORE_FILES = ["snapshot.json", "state.json", events.FILE, ledger.FILE]
SMALL_FILES = ["zoo.json", "holdout.lock", "config/open-*.yaml", "acceptance/*.json"]
LAYOUT = Layout(
    markers=["snapshot.json"],
    files=[*CORE_FILES, *SMALL_FILES, "snapshot/**", *documents.EACH_ROUND, *call_files.PATTERNS],
    watch=[*CORE_FILES, *SMALL_FILES, "llm_log", "ic", "memory", "trial_graph"],
    skip=["columns"],
)


def read(reading: Reading) -> Status:
    campaign = Campaign.objects.filter(pk=reading.run_id).first()
    if not campaign:
        with reading.commit():
            campaign = Campaign.objects.create(pk=reading.run_id)
    # The state is written last, so whatever it counts is in the files that are read after it.
    documents.read_state(reading, campaign)
    events.read(reading, campaign)
    ledger.read(reading, campaign)
    call_files.read(reading, campaign)
    documents.read_the_rest(reading, campaign)
    _take_stock(reading, campaign)
    return _status(campaign)


def _take_stock(reading: Reading, campaign: Campaign) -> None:
    times = [entry.modified_at for path in CORE_FILES if (entry := reading.folder.stat(path))]
    updated = max(filter(None, [*times, campaign.newest_call_file]), default=campaign.updated)
    damage = campaign.run.damage.filter(path__in=CORE_FILES, line=0).first()
    unreadable = f"{damage.path} cannot be read: {damage.message}" if damage else ""
    process = Liveness.UNKNOWN
    if opening := campaign.pulse.opening:
        process = reading.liveness(Process(opening.host, opening.pid, opening.time.timestamp()))
    if (updated, unreadable, process) != (campaign.updated, campaign.unreadable, campaign.process):
        campaign.updated, campaign.unreadable, campaign.process = updated, unreadable, process
        with reading.commit():
            campaign.save()


def _status(campaign: Campaign) -> Status:
    word, stop, opening = state_of(campaign), campaign.stop, campaign.pulse.opening
    planned = None
    if opening and not stop:
        campaign.run.refresh_from_db(fields=["candidate_count"])
        to_come = max(0, opening.max_rounds - campaign.rounds) * opening.candidates
        planned = min(campaign.run.candidate_count + to_come, opening.max_trials)
    if stop and word == "stopped":
        ended = campaign.pulse.stopped_at or campaign.state_written
        if stop.by == "provider_quota":
            return Status(RunState.FAILED, word, stop.reason, ended_at=ended)
        return Status(RunState.COMPLETED, word, ended_at=ended)
    if word == "crashed":
        error = "The campaign's process ended without recording a stop."
        return Status(RunState.FAILED, word, error, ended_at=campaign.pulse.last_event, planned=planned)
    if word == "running":
        return Status(RunState.RUNNING, planned=planned)
    return Status(
        RunState.UNKNOWN, "" if campaign.unreadable else "not stopped", campaign.unreadable, planned=planned
    )


READER = Reader("factor-agent", LAYOUT, read)
