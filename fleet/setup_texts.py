"""How a search on the fleet was set up, for comparing runs."""

from fleet.models import Search
from runs.analysis.setups import PROMPT, SEEDS, SETTINGS, Setup, settings_text
from runs.models import Run


def texts(run: Run) -> dict[str, str]:
    if not (search := Search.objects.filter(run=run).first()):
        return {}
    plan = search.plan
    settings = plan.model_dump(mode="json", exclude={"system_message", "seeds", "framing"})
    return {PROMPT: plan.system_message, SEEDS: "\n---\n".join(plan.seeds), SETTINGS: settings_text(settings)}


SETUP = Setup(texts, position=200)
