import tempfile
from pathlib import Path

from runs.ingest.pipeline import import_folder
from tests.access import PRIVATE
from tests.factor_agent.synthetic.campaign import write_run


def add(world):
    with tempfile.TemporaryDirectory() as scratch:
        write_run(Path(scratch, PRIVATE), rounds=3, slots=4, days=3)
        [run] = import_folder(Path(scratch), team=world.team, actor=world.owner)
    campaign = run.campaign
    fingerprint = campaign.trials.get(number=0).fingerprint
    arguments = {"pk": run.pk, "name": "T1-01", "number": 1, "report_id": campaign.reports.first().pk}
    world.address(
        "(api-)?factor-.*", {"fingerprint": fingerprint}, **arguments, key="1", fingerprint=fingerprint
    )
    world.address("api-factor-refusal", pk=run.pk, key=campaign.tallies.filter(topic="refusal").first().key)
