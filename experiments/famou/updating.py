"""Changing the prompt or the budget of an experiment under way."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

from experiments.famou import accounts, configs, costs, following, replies
from experiments.famou.configs import CONFIG_NAME
from experiments.famou.models import CloudExperiment
from experiments.famou.orders import Errand, NotYetError
from portal.errors import BackendError, InvalidArgumentError
from portal.files import text_file
from portal.highlighting import unified_diff
from portal.models import User
from portal.previews import Preview
from portal.services.connections import require_may_spend
from runs.models import Run

UPDATABLE = ("RUNNING", "PAUSED")
_BUDGET = "evolve_config.max_iterations"


def preview(run: Run, actor: User, values: dict[str, Any]) -> Preview:
    experiment = run.famou
    require_may_spend(actor, experiment.connection)
    cloud = accounts.cloud_of(experiment)
    status = following.status_for_preview(cloud, experiment, *UPDATABLE)
    hashes = {file.path: file.hash_code for file in cloud.package(status.file_id or experiment.file_id).files}
    edited = configs.parse(values["config"]) if values["config"] else None
    base = _uploaded_config(experiment, values["config"], hashes)
    prompt_name = base.get("system_message", "prompt.md")

    before = status.max_iterations or base["evolve_config"]["max_iterations"]
    in_file = (edited or base)["evolve_config"].get("max_iterations")
    after = values["max_iterations"] or before  # the page's form starts with the present budget
    if after == before and in_file != base["evolve_config"]["max_iterations"]:
        after = in_file
    if after != before and not (type(after) is int and before < after <= configs.MOST_ITERATIONS):
        raise InvalidArgumentError(
            f"max_iterations is {before}. It can only rise, to at most {configs.MOST_ITERATIONS:,}. "
            "To stop early, cancel."
        )
    prompt = values["prompt"]
    if _md5(prompt) == (_md5(experiment.prompt) if experiment.prompt else hashes.get(prompt_name)):
        prompt = ""
    changes = [f"max_iterations: {before} to {after}"] if after != before else []
    changes += [f"{prompt_name}: new text"] if prompt else []
    ignored = [
        *(_ignored_keys(base, edited) if edited else []),
        *_ignored_files(values["hashes"] or {}, hashes, {CONFIG_NAME, prompt_name}),
    ]
    if not changes:
        besides = f" These cannot change after submission: {'; '.join(ignored)}." * bool(ignored)
        raise InvalidArgumentError(
            f"Neither the prompt nor max_iterations changes.{besides}", ignored=ignored
        )

    estimate = costs.of_more_iterations(cloud, experiment, before, after)
    if last := experiment.orders.filter(details__between=[before, after], details__has_key="quoted").last():
        estimate.estimated_cost = max(estimate.estimated_cost, last.details["quoted"])
    config = configs.dump(configs.with_iterations(base, min(after, configs.MOST_ITERATIONS)))
    files = {CONFIG_NAME: config} if after <= configs.MOST_ITERATIONS else {}
    diff = unified_diff(experiment.prompt, prompt, prompt_name) if prompt and experiment.prompt else None
    order = {
        "files": files | ({prompt_name: prompt} if prompt else {}),
        "config": config,
        "prompt": prompt or experiment.prompt,
        "between": [before, after],
        "agreed": estimate.estimated_cost,
    }
    return Preview(
        f"Update {experiment.name} ({'; '.join(changes)}), for {costs.phrase(estimate)}?",
        {"changes": changes, "prompt_diff": diff, "ignored": ignored, **costs.affordable(estimate)},
        cloud.warnings,
        {"order": order},
    )


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()


def _uploaded_config(experiment: CloudExperiment, given: str, hashes: Mapping[str, str]) -> dict[str, Any]:
    """An adopted experiment's must be supplied, and is known by its hash."""
    if experiment.config:
        return experiment.document
    if hashes.get(CONFIG_NAME) in (_md5(given), _md5(given.replace("\n", "\r\n"))):
        return configs.parse(given)
    raise InvalidArgumentError(
        f"This experiment was started elsewhere, and Famou gives no files back. Supply its {CONFIG_NAME} "
        "exactly as it was submitted (--folder), and give a new budget apart from it (--max-iterations)."
    )


def _flat(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]


def _ignored_keys(base: dict[str, Any], edited: dict[str, Any]) -> list[str]:
    # What submission itself rewrites is no change.
    rewritten = {key: base[key] for key in ("cloud_type", "evaluator") if key in base}
    skipped = {"skerry", *({"evaluator"} - base.keys())}
    wanted = rewritten | {key: value for key, value in edited.items() if key not in skipped}
    old, new = (
        {"cloud_type": "public"} | dict(_flat(document | {"timeouts": configs.timeouts(document)}))
        for document in (base, wanted)
    )
    return [
        f"{key}: {old.get(key, 'unset')} to {new.get(key, 'unset')}"
        for key in old | new
        if key != _BUDGET and old.get(key) not in (new.get(key), str(new.get(key)).removeprefix("./"))
    ]


def _ignored_files(local: Mapping[str, str], remote: Mapping[str, str], updatable: set[str]) -> list[str]:
    return [
        f"{path}: {'new' if path not in remote else 'edited'}"
        for path, digest in sorted(local.items())
        if path not in updatable and remote.get(path) != digest
    ]


class Update(Errand, kind="update"):
    """Upload, have the cloud check it, hear its price, and only then enable it."""

    def attempt(self) -> None:
        order, status = self.order, self.status()
        before, after = order.details["between"]
        if not (order.accepted or (order.sent_at and before != after == status.max_iterations)):
            if status.status == "PAUSING":
                raise NotYetError
            following.require(status, *UPDATABLE)
            if status.max_iterations not in (None, before):
                raise InvalidArgumentError("The budget has changed since the preview.", final=True)
            self.be_patient()
            check_id = self._checked(status)
            self._agree_on_price()
            self.send(lambda sdk: sdk.experiment_enable_config(status.exp_id, check_id))
        kept = {name: order.details[name] for name in ("config", "prompt", "file_id")}
        self.finish("Famou accepted the update. It applies from the next iteration.", **kept)

    def _checked(self, status: replies.Status) -> str:
        exp_id = status.exp_id
        if "file_id" not in self.order.details:
            files = [text_file(path, text) for path, text in self.order.details["files"].items()]
            self.remember(file_id=self.cloud.upload(files, status.file_id or self.experiment.file_id).file_id)
        if not self.order.details.get("check_id"):
            file_id = self.order.details["file_id"]
            started = self.cloud.ask(
                replies.Check, lambda sdk: sdk.experiment_start_check_config(exp_id, file_id)
            )
            if not started.check_id:
                raise BackendError(f"Famou did not start its check of the update. {started.message}")
            self.remember(check_id=started.check_id)
        check_id: str = self.order.details["check_id"]
        check = self.cloud.ask(
            replies.Check, lambda sdk: sdk.experiment_check_config_status(exp_id, check_id)
        )
        if check.status == "FAILED":
            raise BackendError(f"Famou's check of the update failed: {check.message}", final=True)
        if check.status != "COMPLETED":
            raise NotYetError
        return check_id

    def _agree_on_price(self) -> None:
        exp_id, agreed = self.experiment.exp_id, self.order.details["agreed"]
        fee = self.cloud.ask(replies.Estimate, lambda sdk: sdk.experiment_withholding_fee_by_exp_id(exp_id))
        if fee.estimated_cost > agreed:
            self.remember(quoted=fee.estimated_cost)
            raise BackendError(
                f"Famou now asks {fee.estimated_cost:,} credits, and {agreed:,} were confirmed. "
                "Nothing was applied. Update again to confirm the new price.",
                final=True,
            )
        costs.affordable(fee)
