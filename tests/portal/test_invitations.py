from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from portal.errors import InvalidArgumentError
from portal.models import ApiToken, AuditEntry, Invitation, User
from portal.services import accounts, invitations, teams
from portal.services.access import audit

NEWCOMER = {"username": "newcomer", "password1": "a long pass phrase", "password2": "a long pass phrase"}


@pytest.fixture
def link(team, owner):
    return invitations.invite(actor=owner, team=team, role="member", label="A student")[1]


def roles(team):
    return dict(team.memberships.values_list("user__username", "role"))


def test_a_newcomer_makes_an_account_and_the_link_then_dies(client, team, link):
    assert "Join Optimisers" in client.get(link).text

    client.post(link, NEWCOMER)
    second = Client().post(link, {**NEWCOMER, "username": "second"}, follow=True)

    assert roles(team) == {"owner": "owner", "newcomer": "member"}
    assert client.get(team.get_absolute_url()).status_code == 200
    assert "has been used" in second.text
    assert not User.objects.filter(username="second").exists()


@pytest.mark.parametrize("fault", [{"username": "OWNER"}, {"password1": "123", "password2": "123"}])
def test_a_taken_name_or_weak_password_does_not_use_the_link_up(client, link, fault):
    assert client.post(link, NEWCOMER | fault).status_code == 400
    assert client.post(link, NEWCOMER).status_code == 302


def test_a_user_with_no_team_joins_only_by_pressing_the_button(client, team, link):
    client.force_login(User.objects.create_user("loner"))

    assert "Join as loner" in client.get(link).text
    assert "loner" not in roles(team)
    client.post(link)

    assert roles(team)["loner"] == "member"


def test_a_link_raises_a_role_and_never_lowers_one(client, team, owner, viewer, link):
    statuses = []
    for user in (owner, viewer):
        client.force_login(user)
        statuses.append(client.post("/api/v1/teams/join/", {"link": f"http://portal{link}"}).status_code)

    assert statuses == [400, 200]
    assert roles(team) == {"owner": "owner", "viewer": "member"}


@pytest.mark.parametrize("end", ["expired", "revoked", "maker demoted", "maker deactivated"])
def test_a_dead_link_admits_nobody(client, team, owner, site_admin, link, end):
    if end == "expired":
        Invitation.objects.update(expires_at=timezone.now())
    elif end == "revoked":
        invitations.revoke(actor=owner, team=team, invitation_id=Invitation.objects.get().pk)
    elif end == "maker demoted":
        teams.set_role(actor=owner, team=team, username=site_admin.username, role="owner")
        teams.set_role(actor=owner, team=team, username="owner", role="member")
    else:
        User.objects.filter(pk=owner.pk).update(is_active=False)

    assert client.post(link, NEWCOMER).url == "/login/"
    assert not User.objects.filter(username="newcomer").exists()


def test_of_two_who_found_the_link_alive_only_one_gets_in(team, link, monkeypatch):
    secret = link.split("/")[2]
    found = invitations.usable(secret)
    monkeypatch.setattr(invitations, "usable", lambda secret: found)
    invitations.accept(user=User(username="first"), secret=secret)

    with pytest.raises(InvalidArgumentError, match="has been used"):
        invitations.accept(user=User(username="second"), secret=secret)

    assert not User.objects.filter(username="second").exists()


def test_the_secret_is_shown_once_and_stored_nowhere(client, team, owner):
    client.force_login(owner)
    path = f"/api/v1/teams/{team.pk}/invitations/"

    secret = client.post(path, {"role": "viewer"}).json()["url"].split("/")[-2]

    assert client.get(path).json()["count"] == 1
    assert secret not in f"{client.get(path).text}{Invitation.objects.values()}{AuditEntry.objects.values()}"


def test_a_token_stops_at_its_expiry(owner):
    _, text = accounts.create_token(actor=owner, name="brief", days=1)
    accounts.create_token(actor=owner, name="lasting")
    assert accounts.token_user(text) == owner

    ApiToken.objects.filter(name="brief").update(expires_at=timezone.now())

    assert accounts.token_user(text) is None


@pytest.mark.parametrize(
    ("query", "targets"),
    [
        ({"actor": "member"}, ["<b>second</b>"]),
        ({"action": "run"}, ["<b>second</b>", "first"]),
        ({"q": "WHY"}, ["third"]),
        ({"until": "2020-03-01"}, ["first"]),
        ({"since": "2020-03-02", "team": "Optimisers"}, ["third", "<b>second</b>"]),
        ({"team": "Others"}, []),
    ],
)
def test_the_trail_is_filtered_alike_in_page_and_api(client, team, owner, member, outsider, query, targets):
    audit(owner, "run.launch", "first", team=team)
    AuditEntry.objects.update(at=timezone.now().replace(2020, 3, 2, 0) - timedelta(hours=1))
    audit(member, "run.pause", "<b>second</b>", team=team)
    audit(owner, "team.invite", "third", team=team, detail="and why")
    audit(outsider, "run.launch", "theirs", team=outsider.memberships.get().team)
    client.force_login(owner)

    page = client.get("/portal/auditentry/", query)

    assert [row["target"] for row in client.get("/api/v1/audit/", query).json()["results"]] == targets
    assert [entry.target for entry in page.context["page"]] == targets
    assert "<b>second" not in page.text
