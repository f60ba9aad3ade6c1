from datetime import timedelta

import pytest
from django.utils import timezone

from portal import leases
from portal.errors import InvalidArgumentError, NotAllowedError
from portal.models import AuditEntry
from runs.alerts import sending, services
from runs.alerts.models import Alert, Destination, Kind
from runs.alerts.raising import raise_alert
from runs.alerts.registries import Notifier, notifiers
from tests.fakes.inboxes import SECRET
from tests.home.conftest import start

HOSTILE = "模型\r\nBcc: thief@example.org\x00 <b>x</b> @channel <!here> ![a](b)"


@pytest.fixture
def add(site_admin):
    def add(address, name="Lab", team="", kinds=(), notifier="", actor=site_admin):
        fields = {"name": name, "address": address, "team": team, "kinds": kinds, "notifier": notifier}
        return services.save_destination(actor=actor, destination=Destination(), **fields)

    return add


def deliver(later=False):
    if later:
        Destination.objects.update(quiet_until=timezone.now())
    for destination in Destination.objects.all():
        sending.deliver(destination.pk)


def test_an_alert_is_sent_once_with_its_link(add, webhook, team, settings):
    settings.PUBLIC_URL = "https://skerry.example.org"
    add(webhook.url(), team=team.name)
    run = start(team)

    for _ in range(2):
        raise_alert(Kind.FAILED, run, "The model is gone.", once=1)
        deliver(later=True)

    [message] = webhook.received
    assert message["title"] == "Skerry: Failed: A run"
    assert (
        message["message"] == f"Failed: A run\nThe model is gone.\nhttps://skerry.example.org/runs/{run.pk}/"
    )


def test_a_burst_is_one_message_that_leads_with_what_needs_attention(add, webhook, team):
    add(webhook.url())
    run = start(team)
    raise_alert(Kind.NEW_BEST, run, "First.")
    deliver()
    for number in range(30):
        raise_alert(Kind.NEW_BEST, run, f"Best {number}.", once=number)
        raise_alert(Kind.FINISHED, start(team), "Done.")
    raise_alert(Kind.FAILED, start(team, "Broken"), "No.")

    deliver()
    assert len(webhook.received) == 1
    deliver(later=True)

    _, merged = webhook.received
    assert merged["title"] == "Skerry: 1 failed, 30 finished, 1 new best"
    assert merged["message"].startswith("Failed: Broken (Optimisers)")
    assert "And 22 more" in merged["message"]


def test_a_destination_gets_only_its_teams_alerts_and_its_kinds(add, webhook, team, outsider):
    raise_alert(Kind.FAILED, start(team, "Before it was added"), "No.")
    add(webhook.url(), team=team.name, kinds=["failed"])
    raise_alert(Kind.FAILED, start(outsider.memberships.get().team, "Theirs"), "No.")
    raise_alert(Kind.FINISHED, start(team, "Fine"), "Done.")
    raise_alert(Kind.FAILED, start(team, "Ours"), "No.")

    deliver()

    assert [message["title"] for message in webhook.received] == ["Skerry: Failed: Ours"]


def test_a_failure_is_shown_and_tried_again_later(add, webhook, team, site_admin, viewer, visit, caplog):
    add(webhook.url())
    raise_alert(Kind.FAILED, start(team), "No.")
    webhook.status = 500

    deliver()
    deliver()
    deliver(later=True)

    destination = Destination.objects.get()
    assert destination.failures == 2
    assert destination.quiet_until > timezone.now() + timedelta(seconds=90)
    page = visit(site_admin).get("/destinations/").text
    assert "Failed 2 times" in page
    assert "500" in destination.error
    assert SECRET not in page + caplog.text
    assert "could not be sent" in visit(viewer).get("/").text

    webhook.status = 200
    deliver(later=True)
    assert len(webhook.received) == 1
    assert "could not be sent" not in visit(viewer).get("/").text


def test_a_second_worker_leaves_a_destination_to_the_first(add, webhook, team):
    destination = add(webhook.url())
    raise_alert(Kind.FAILED, start(team), "No.")

    with leases.hold(f"alerts:{destination.pk}"):
        deliver()

    assert (webhook.received, destination.deliveries.count()) == ([], 1)


def test_text_stays_text_in_mail(add, mailbox, team):
    add(mailbox.url())
    raise_alert(Kind.FAILED, start(team, HOSTILE), HOSTILE + "x" * 2**20)

    deliver()

    [mail] = mailbox.received
    assert (mailbox.recipients, mail["Bcc"]) == (["<team@example.org>"], None)
    assert mail["Subject"].startswith("Skerry: Failed: 模型 Bcc: thief@example.org")
    assert [part.get_content_type() for part in mail.walk()] == ["text/plain"]
    assert "<b>x</b> @channel" in mail.get_content()
    assert len(mail.get_content()) < 1000


def test_text_stays_text_in_chat(add, webhook, team):
    add(webhook.url("mmost"))
    raise_alert(Kind.FAILED, start(team, HOSTILE), HOSTILE)

    deliver()

    [post] = webhook.received
    assert [markup for markup in ("@channel", "<!here>", "<b>", "](") if markup in post["text"]] == []
    assert "<b>x</b> @channel <!here> ![a](b)" in post["text"].replace("\u200b", "")


def test_an_address_is_stored_encrypted_and_never_shown(webhook, site_admin, visit):
    client = visit(site_admin)
    made = client.post("/api/v1/destinations/", {"name": "Lab", "address": webhook.url()}, "application/json")
    path = f"/destinations/{made.json()['id']}/"
    answers = [
        made,
        client.patch(f"/api/v1{path}", {"kinds": ["failed"]}, "application/json"),
        client.post(f"/api/v1{path}test/"),
        client.get(path),
        client.post("/destinations/new/", {"name": "Lab", "address": webhook.url()}),
        client.post("/destinations/new/", {"name": "Other", "address": webhook.url("no-such-service")}),
    ]

    assert [answer.status_code for answer in answers] == [201, 200, 200, 200, 400, 400]
    assert [message["title"] for message in webhook.received] == ["Skerry: a test"]
    stored = [*Destination.objects.values(), *AuditEntry.objects.values()]
    assert SECRET not in str(stored) + "".join(answer.text for answer in answers)


def test_only_a_site_administrator_sets_an_address_and_one_is_needed(add, webhook, owner):
    with pytest.raises(NotAllowedError):
        add(webhook.url(), actor=owner)
    with pytest.raises(InvalidArgumentError, match="address: This field is required"):
        add("")


def test_a_plugins_notifier_that_crashes_loses_no_alert_and_shows_no_address(add, team, monkeypatch, caplog):
    def send(address, message):
        raise RuntimeError(address)

    monkeypatch.setitem(notifiers._items, "pager", Notifier("Pager", lambda address: "Pager", send))
    add(SECRET, notifier="pager")
    raise_alert(Kind.WARNING, team, "Look.")

    deliver()

    assert Destination.objects.get().error == "The notifier 'pager' met an unexpected RuntimeError."
    assert SECRET not in caplog.text
    assert Alert.objects.get().deliveries.count() == 1
