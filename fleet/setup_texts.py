"""How a search on the fleet is set up, for comparing runs. Steering can have changed it since the launch."""

from fleet.models import Search
from runs.analysis.setups import PROMPT, SEEDS, SETTINGS, Setup, settings_text
from runs.models import Run


def texts(run: Run) -> dict[str, str]:
    if not (search := Search.objects.filter(run=run).first()):
        return {}
    plan = search.plan
    framing = [plan.framing.prologue, plan.framing.epilogue] if plan.framing else []
    settings = plan.model_dump(mode="json", exclude={"system_message", "hints", "framing", "seeds"})
    return {
        PROMPT: "\n\n".join(filter(None, [plan.system_message, *framing, *plan.hints])),
        SEEDS: "\n---\n".join(text for seed in plan.seeds for _, text in sorted(seed.items())),
        SETTINGS: settings_text(settings),
    }


SETUP = Setup(texts, position=50)
