"""What Famou was last sent, for comparing runs. An update can have changed it since the launch."""

from experiments.famou.models import CloudExperiment
from runs.analysis.setups import CONFIG, PROMPT, Setup
from runs.models import Run


def texts(run: Run) -> dict[str, str]:
    sent = CloudExperiment.objects.filter(run=run).values_list("config", "prompt").first()
    return dict(zip((CONFIG, PROMPT), sent, strict=True)) if sent else {}


SETUP = Setup(texts, position=50)
