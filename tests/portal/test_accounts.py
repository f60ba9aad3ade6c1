import stat

import pytest

from portal.home import home, secret
from portal.models import ApiToken, AuditEntry, User
from portal.services import accounts


def bearer(text):
    return {"Authorization": f"Bearer {text}"}


def test_a_token_works_until_it_is_revoked_and_is_stored_only_as_a_hash(client, member):
    token, text = accounts.create_token(actor=member, name="laptop")

    assert client.get("/api/v1/runs/", headers=bearer(text)).status_code == 200
    assert text not in str(list(ApiToken.objects.values()))
    assert text not in client.get("/api/v1/tokens/", headers=bearer(text)).text
    assert client.delete(f"/api/v1/tokens/{token.pk}/", headers=bearer(text)).status_code == 204
    refused = client.get("/api/v1/runs/", headers=bearer(text))
    assert (refused.status_code, refused.json()["error_type"]) == (401, "AUTH_ERROR")


def test_a_deactivated_users_token_stops_working(client, member):
    _, text = accounts.create_token(actor=member, name="laptop")
    User.objects.filter(pk=member.pk).update(is_active=False)

    assert client.get("/api/v1/runs/", headers=bearer(text)).status_code == 401


def test_the_tokens_page_shows_a_new_token_once(client, member):
    client.force_login(member)

    assert "SKERRY_TOKEN=skerry_" in client.post("/tokens/", {"name": "laptop"}).text
    assert "SKERRY_TOKEN" not in client.get("/tokens/").text


def test_a_sign_in_link_works_once(client, member):
    link = accounts.sign_in_path(member)

    assert client.get(link).url == "/"
    client.logout()
    assert client.get(link).url == "/login/"
    assert client.get("/tokens/").status_code == 302


def test_a_new_portal_has_an_administrator_with_a_team_and_no_password(db):
    operator = accounts.operator()

    assert operator.is_superuser
    assert not operator.has_usable_password()
    assert operator.memberships.get().role == "owner"
    assert accounts.operator() == operator


def test_a_secret_is_made_once_and_only_its_owner_reads_it():
    assert secret("test.key") == secret("test.key") != secret("other.key")
    assert stat.S_IMODE((home() / "test.key").stat().st_mode) == 0o600


def test_a_user_sets_a_password_and_signs_in_with_it(client, viewer):
    client.force_login(viewer)
    client.post("/password_change/", {"new_password1": "skerries ahoy", "new_password2": "skerries ahoy"})
    client.logout()

    response = client.post("/login/", {"username": "viewer", "password": "skerries ahoy"}, follow=True)

    assert response.context["title"] == "Home"


@pytest.mark.parametrize(("wrong_tries", "status"), [(9, 302), (10, 429)])
def test_guessing_passwords_locks_the_sign_in(client, viewer, wrong_tries, status):
    viewer.set_password("right")
    viewer.save()
    for _ in range(wrong_tries):
        client.post("/login/", {"username": "viewer", "password": "wrong"})

    assert client.post("/login/", {"username": "viewer", "password": "right"}).status_code == status


def test_a_site_administrator_adds_and_edits_users_on_the_record(client, site_admin):
    client.force_login(site_admin)

    client.post("/portal/user/add/", {"username": "new", "usable_password": "false"})
    user = User.objects.get(username="new")
    client.post(f"/portal/user/{user.pk}/change/", {"username": "new"})

    entries = AuditEntry.objects.order_by("pk").values_list("action", "target", "detail")
    assert list(entries) == [("user.create", "new", ""), ("user.update", "new", "Active")]
