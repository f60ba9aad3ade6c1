"""What something will cost, and whether the account can pay."""

from typing import Any

from experiments.famou import configs
from experiments.famou.cloud import Cloud
from experiments.famou.models import CloudExperiment
from experiments.famou.replies import Estimate
from portal.errors import BackendError


def of_more_iterations(cloud: Cloud, experiment: CloudExperiment, before: int, after: int) -> Estimate:
    """Famou prices whole budgets only, so an increase is a difference, as it is in famou-ctl."""
    mode = {"cloud_type": "hybrid"} if hasattr(experiment, "hybrid") else {}
    document = experiment.document or {"evolve_config": {}, **mode}
    old, new = (cloud.estimate(configs.dump(configs.with_iterations(document, n))) for n in (before, after))
    return new.model_copy(update={"estimated_cost": new.estimated_cost - old.estimated_cost})


def affordable(estimate: Estimate) -> dict[str, Any]:
    """The figures for a preview. Too few credits is an error."""
    cost, available = estimate.estimated_cost, estimate.available_credits
    figures = {"estimated_cost": cost, "available_credits": available}
    if cost < 0:
        raise BackendError(f"Famou's estimates come to {cost:,} credits, which cannot be right.")
    if cost > max(available, 0):
        recharge = f" Recharge at {estimate.recharge_url}" * bool(estimate.recharge_url)
        raise BackendError(
            f"Too few credits: this needs about {cost:,} and the account has {available:,}, "
            f"a shortfall of {cost - available:,}.{recharge}",
            shortfall=cost - available,
            recharge_url=estimate.recharge_url,
            **figures,
        )
    return figures


def phrase(estimate: Estimate) -> str:
    return f"an estimated {estimate.estimated_cost:,} credits"
