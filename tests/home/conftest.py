import pytest
from django.test import Client

from runs.alerts import checking, watching
from runs.alerts.models import Alert
from runs.models import Run, RunState
from runs.recorder import recording
from tests.fakes.inboxes import Mailbox, Webhook


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def mailbox():
    with Mailbox() as server:
        yield server


@pytest.fixture
def visit(settings):
    settings.WHITENOISE_AUTOREFRESH = True  # or each client lists every static file first

    def signed_in(user):
        client = Client()
        client.force_login(user)
        return client

    return signed_in


def move(run, state):
    with recording(run.pk) as recorder:
        recorder.set_state(state, "Moved.")
    run.refresh_from_db()
    return run


def start(team, name="A run", backend="fleet", **fields):
    return move(Run.objects.create(team=team, name=name, backend=backend, **fields), RunState.RUNNING)


def sweep():
    """Returns the kinds of all alerts so far, oldest first."""
    watching.sweep()
    checking.sweep()
    return list(Alert.objects.order_by("pk").values_list("kind", flat=True))


def open_kinds():
    return list(Alert.objects.filter(is_open=True).values_list("kind", flat=True))
