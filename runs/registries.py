"""What plugins can add to runs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.http import HttpRequest

from portal.models import User
from portal.plugins import Registry
from portal.previews import Preview
from runs.ingest.contract import readers
from runs.models import Run, RunState
from runs.recorder import Recorder


@dataclass(frozen=True)
class Action:
    """Something a member can do to a run. Its button, endpoint and checks follow from this."""

    label: str
    states: Collection[RunState]
    perform: Callable[[Recorder, User, dict[str, Any]], None]
    """Called in a transaction, with the form's values. It records what is wanted; workers do the rest."""
    form: type[forms.Form] = forms.Form
    question: str = ""
    """Set for an action that spends or destroys. It is not performed without a yes."""
    preview: Callable[[Run, User, dict[str, Any]], Preview] | None = None
    """In place of `question`, where the cost or the changes have to be worked out first."""
    initial: Callable[[Run], dict[str, Any]] = lambda run: {}
    """What the page's form starts with."""
    obstacle: Callable[[Run], str] = lambda run: ""
    """Why it is not possible although the state allows it. Lists ask too, so it must make no query."""
    then: Callable[[Run], None] = lambda run: None
    """Called after the commit, for a first try whose refusal the user should hear of at once."""
    is_prominent: bool = True
    """False where a tab offers it, and it needs no button above every tab."""

    @property
    def asks_first(self) -> bool:
        return bool(self.question or self.preview or self.form.base_fields)


@dataclass(frozen=True)
class Gauge:
    done: float | None = None
    """From 0 to 1."""
    spent: str = ""
    """With its unit, such as "120 credits"."""


@dataclass(frozen=True)
class Backend:
    label: str
    actions: Mapping[str, Action] = field(default_factory=dict)
    headline: Callable[[Run], str] = lambda run: ""
    """How far it is in the backend's own terms, where candidates do not say."""
    gauge: Callable[[Run], Gauge] = lambda run: Gauge()
    """For Home, where candidates do not say how far it is, or model calls what it has cost."""
    notices: Callable[[Run], list[str]] = lambda run: []
    """What needs attention now. Shown on every tab, and with the answer to every action."""
    before_log_is_read: Callable[[Run], None] = lambda run: None
    """For a backend that follows its log more closely while someone reads it."""
    tie_order: Callable[[Run], Sequence[int]] = lambda run: ()
    """Candidates' numbers, best first, for a backend that rounds its scores but ranks by the exact ones."""


@dataclass(frozen=True)
class Fact:
    name: str
    value: str
    url: str = ""


@dataclass(frozen=True)
class Describer:
    """Says what a plugin knows about a run, for its page, the API and `skerry status`."""

    facts: Callable[[Run], list[Fact]]
    position: int = 100


@dataclass(frozen=True)
class RunTab:
    label: str
    template: str
    context: Callable[[HttpRequest, Run], dict[str, Any]]
    applies: Callable[[Run], bool] = lambda run: True
    position: int = 100
    """A run opens on the first tab that applies."""
    live: bool = False
    """Whether it is drawn again as the run changes."""
    head: str = ""
    """A template that loads its styles and scripts."""


@dataclass(frozen=True)
class Banner:
    """Stands above the tabs of any run. Its template gets `run`, and as `shown` what `context` returns."""

    template: str
    context: Callable[[Run], dict[str, Any] | None]
    """None where there is nothing to show."""


@dataclass(frozen=True)
class Starter:
    """A way to get a new run, offered on the New run page."""

    title: str
    description: str
    url_name: str
    position: int = 100


starters = Registry("starter", Starter)
backends = Registry("backend", Backend)
banners = Registry("banner", Banner)
describers = Registry("describer", Describer)
tabs = Registry("run tab", RunTab)


def backend_of(run: Run) -> Backend:
    """A run outlives the plugin that made it, and can then be read but not acted on."""
    reader = readers.get(run.backend)
    return backends.get(run.backend) or Backend(reader.label if reader else run.backend)


def allowed_actions(run: Run) -> dict[str, Action]:
    actions = backend_of(run).actions.items()
    return {
        name: action for name, action in actions if run.state in action.states and not action.obstacle(run)
    }


def facts_about(run: Run) -> list[Fact]:
    return [fact for describer in describers.by_position().values() for fact in describer.facts(run)]


def tabs_of(run: Run) -> dict[str, RunTab]:
    return {name: tab for name, tab in tabs.by_position().items() if tab.applies(run)}
