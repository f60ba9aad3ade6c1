"""Each changes the stored plan or the run's rows. The driver notices within a second."""

from typing import Any

from fleet import jobs, services, serving
from fleet.engine import blocks
from fleet.forms import caps_with
from fleet.ledger import new_job
from fleet.plan import Plan
from fleet.steering import forms
from fleet.strategies import strategy_of
from portal.errors import InvalidArgumentError
from portal.highlighting import unified_diff
from portal.models import User
from portal.previews import Preview
from portal.text import dollars, shorten
from runs.models import ACTIVE, Candidate, Flag, Run, RunState
from runs.recorder import Recorder
from runs.registries import Action

MOST_HINTS = 10
GOING = {*ACTIVE, RunState.PAUSED}

Values = dict[str, Any]


def prompt_of(plan: Plan) -> str:
    return plan.framing.prologue if plan.framing else plan.system_message


def _preview_prompt(run: Run, actor: User, values: Values) -> Preview:
    if not (changes := unified_diff(prompt_of(run.search.plan), values["prompt"], "prompt")):
        raise InvalidArgumentError("The run has that prompt already.")
    return Preview("Use this prompt from the next call on?", {"changes": changes.split("\n", 2)[2]})


def _change_prompt(recorder: Recorder, actor: User, values: Values) -> None:
    plan, text = recorder.run.search.plan, values["prompt"]
    serving.require_may_spend(actor, plan.models)
    if plan.framing:
        services.replan(recorder, framing=plan.framing.model_copy(update={"prologue": f"{text.rstrip()}\n"}))
    else:
        room = plan.prompt_characters + max(0, len(text) - len(plan.system_message))
        services.replan(recorder, system_message=text, prompt_characters=room)
    recorder.log(f"{actor} changed the prompt at candidate {recorder.run.candidate_count:,}.")


def _hint(recorder: Recorder, actor: User, values: Values) -> None:
    plan, hint = recorder.run.search.plan, values["hint"].strip()
    serving.require_may_spend(actor, plan.models)
    hints = list(dict.fromkeys(filter(None, [*([] if values["clear"] else plan.hints), hint])))
    if len(hints) > MOST_HINTS:
        raise InvalidArgumentError(f"A run can have {MOST_HINTS} hints. Withdraw the earlier ones (--clear).")
    services.replan(recorder, hints=hints)
    if values["clear"]:
        recorder.log(f"{actor} withdrew the hints.")
    if hint:
        recorder.log(f"{actor} added a hint: {hint}")


def budget_of(run: Run) -> Values:
    return {
        "max_candidates": (run.planned or 0) - run.search.plan.unbudgeted,
        **run.search.plan.caps.model_dump(),
    }


def _preview_budget(run: Run, actor: User, values: Values) -> Preview:
    before, plan = budget_of(run), run.search.plan
    after = before | caps_with(plan.caps, values).model_dump()
    if values["max_candidates"] is not None:
        after["max_candidates"] = values["max_candidates"]
    changes = [
        f"{name}: {_shown(before[name])} → {_shown(value)}"
        for name, value in after.items()
        if value != before[name]
    ]
    if not changes:
        raise InvalidArgumentError("That changes nothing. Give a new number of candidates or a new cap.")
    serving.require_prices(run.team, plan.model_copy(update={"caps": caps_with(plan.caps, values)}))
    left = max(0, after["max_candidates"] + plan.unbudgeted - run.candidate_count)
    facts: Values = {"changes": changes, "candidates_left": left}
    if run.cost is not None:
        rest = left * run.cost / max(1, run.candidate_count - plan.unbudgeted)
        if after["max_cost"]:
            rest = min(rest, max(0, after["max_cost"] - run.cost))
        facts |= {"spent": dollars(run.cost), "further_cost_at_this_rate": dollars(rest)}
    unpriced = f"{run.unpriced_calls:,} calls had no price, and are not in these figures."
    return Preview("Change the budget?", facts, [unpriced] * bool(run.unpriced_calls))


def _shown(value: float | None) -> str:
    return "none" if value is None else f"{value:,}"


def _change_budget(recorder: Recorder, actor: User, values: Values) -> None:
    run, plan = recorder.run, recorder.run.search.plan
    serving.require_may_spend(actor, plan.models)
    services.replan(recorder, caps=caps_with(plan.caps, values))
    if values["max_candidates"] is not None:
        run.planned = max(values["max_candidates"] + plan.unbudgeted, run.candidate_count)
    budget = ", ".join(f"{name} {value:,}" for name, value in budget_of(run).items() if value is not None)
    recorder.log(f"{actor} changed the budget to {budget}.")


def _candidate(run: Run, number: int) -> Candidate:
    if not (found := run.candidates.filter(number=number).first()):
        raise InvalidArgumentError(f"Run {run.pk} has no candidate {number}.")
    return found


def _best_files(run: Run) -> dict[str, str]:
    return _candidate(run, run.best_number or 0).source.files  # type: ignore[no-any-return]


def _inject(recorder: Recorder, actor: User, values: Values) -> None:
    """It joins like a seed: on every island, and outside the budget."""
    run, search = recorder.run, recorder.run.search
    serving.require_may_spend(actor, search.plan.models)  # its text goes into prompts, as a hint's does
    parent = None if values["parent"] is None else _candidate(run, values["parent"])
    if parent and parent.flag == Flag.BANNED:
        raise InvalidArgumentError(f"Candidate {parent.number} is banned, and so would its child be.")
    given = values["texts"] | ({search.plan.filename: values["program"]} if values["program"].strip() else {})
    if not given:
        raise InvalidArgumentError("Give the program's text.")
    if unknown := given.keys() - search.plan.seeds[0].keys():
        known = ", ".join(search.plan.seeds[0])
        raise InvalidArgumentError(f"The run does not evolve {shorten(min(unknown), 200)!r}, only {known}.")
    files = ((parent and parent.source.files) or _best_files(run)) | given
    if not search.plan.framing:
        blocks.require_paired(files)
        if lost := [
            p
            for p, text in search.plan.seeds[0].items()
            if blocks.is_marked(text) > blocks.is_marked(files[p])
        ]:
            raise InvalidArgumentError(f"{lost[0]} must keep its EVOLVE-BLOCK markers.")
    digest = strategy_of(search.plan).digest(files)
    if same := run.candidates.filter(digest=digest).order_by("number").first():
        raise InvalidArgumentError(f"The run has this already, as candidate {same.number}.")
    if search.jobs.filter(context__digest=digest).exists():
        raise InvalidArgumentError("The run is scoring this already.")
    context = {"origin": f"by hand ({actor})", "digest": digest, "generation": 0}
    if parent:
        context |= {"parents": [parent.number], "generation": (parent.generation or 0) + 1}
    jobs.submit([new_job(search, files, context)])
    run.planned = (run.planned or 0) + 1
    services.replan(recorder, added_by_hand=search.plan.added_by_hand + 1)
    recorder.log(f"{actor} added a candidate by hand.")


def _with_descendants(run: Run, family: set[int], first: int) -> set[int]:
    """A repeat shares its original's fate, whoever its own parents were."""
    later = run.candidates.filter(number__gte=first, repeat_of=None).order_by("number")
    for number, parents in later.values_list("number", "parents").iterator():
        if not family.isdisjoint(parents):
            family.add(number)
    return family


def _preview_ban(run: Run, actor: User, values: Values) -> Preview:
    chosen, seen = _candidate(run, values["candidate"]), run.candidate_count
    if chosen.flag == Flag.BANNED:
        raise InvalidArgumentError(f"Candidate {chosen.number} is banned already.")
    root = chosen.number if chosen.repeat_of is None else chosen.repeat_of
    family = _with_descendants(run, {root}, root)
    seeds = run.candidates.filter(number__lt=len(run.search.plan.seeds), repeat_of=None).exclude(
        flag=Flag.BANNED
    )
    if family.issuperset(seeds.values_list("number", flat=True)):
        raise InvalidArgumentError(f"Candidate {root} is the run's only seed, so nothing would be left.")
    return Preview(
        f"Ban candidate {root} and its descendants for good?",
        {"descendants": len(family) - 1},
        ["The run's best is among them."] * (run.best_number in family),
        {"family": family, "seen": seen},
    )


def _ban(recorder: Recorder, actor: User, values: Values) -> None:
    family = _with_descendants(recorder.run, values["family"], values["seen"])
    recorder.flag(family, Flag.BANNED)
    recorder.log(f"{actor} banned candidate {min(family)} and {len(family) - 1:,} descendants.")


def _unseeded(run: Run) -> str:
    return "" if run.candidate_count else "its seed has not been scored yet."


ACTIONS = {
    "prompt": Action(
        "Change the prompt",
        GOING,
        _change_prompt,
        forms.PromptForm,
        preview=_preview_prompt,
        initial=lambda run: {"prompt": prompt_of(run.search.plan)},
        is_prominent=False,
    ),
    "hint": Action("Add a hint", GOING, _hint, forms.HintForm, is_prominent=False),
    "budget": Action(
        "Change the budget",
        GOING,
        _change_budget,
        forms.BudgetForm,
        preview=_preview_budget,
        initial=budget_of,
        is_prominent=False,
    ),
    "inject": Action(
        "Add a candidate",
        GOING,
        _inject,
        forms.InjectForm,
        initial=lambda run: {
            "program": _best_files(run)[run.search.plan.filename],
            "parent": run.best_number,
        },
        obstacle=_unseeded,
        is_prominent=False,
    ),
    "ban": Action(
        "Ban a candidate",
        set(RunState),
        _ban,
        forms.BanForm,
        preview=_preview_ban,
        obstacle=_unseeded,
        is_prominent=False,
    ),
}
