import pytest

from portal.errors import AuthError, InvalidArgumentError, NotAllowedError
from portal.models import ApprovedAddress, AuditEntry, Connection
from portal.services import connections

KEY = "sk-test-key-0123456789"


def connect(actor, team, address, key=KEY):
    return connections.create_connection(
        actor=actor, team=team, kind="openai", name="m", address=address, key=key
    )


def update(actor, connection, address, key=""):
    return connections.update_connection(
        actor=actor, connection=connection, name="m", address=address, key=key, model_names=[]
    )


def test_a_key_is_encrypted_at_rest_and_kept_out_of_the_audit_trail(team, site_admin):
    connection = connect(site_admin, team, "http://127.0.0.1:9/v1", f" {KEY}\n")

    assert KEY not in str([*Connection.objects.values(), *AuditEntry.objects.values()])
    assert connections.credentials(connection).key == KEY
    assert KEY not in repr(connections.credentials(connection))


def test_an_address_is_not_called_until_a_site_administrator_approves_it(
    team, owner, site_admin, model_server
):
    connection = connect(owner, team, model_server.url)
    with pytest.raises(NotAllowedError, match="not approved"):
        connections.try_connection(actor=owner, connection=connection)
    with pytest.raises(NotAllowedError):
        connections.approve_address(actor=owner, address=model_server.url)

    connections.approve_address(actor=site_admin, address=model_server.url + "/")

    assert "1 model" in connections.try_connection(actor=owner, connection=connection)
    assert Connection.objects.get().model_names == ["stub"]
    connections.withdraw_address(actor=site_admin, approved=ApprovedAddress.objects.get())
    with pytest.raises(NotAllowedError):
        connections.credentials(connection)


def test_changing_the_address_clears_the_key_and_other_edits_keep_it(team, site_admin):
    connection = connect(site_admin, team, "http://127.0.0.1:9/v1")

    assert update(site_admin, connection, "http://127.0.0.1:9/v1/").decrypt_key() == KEY
    assert update(site_admin, connection, "http://127.0.0.1:9/other").decrypt_key() == ""


def test_a_failed_test_shows_the_providers_message_without_the_key(client, team, site_admin, model_server):
    connection = connect(site_admin, team, model_server.url, "sk-a-wrong-key")
    client.force_login(site_admin)

    page = client.post(f"/connections/{connection.pk}/test/", follow=True).text
    document = client.post(f"/api/v1/connections/{connection.pk}/test/").json()

    assert "Incorrect API key provided: [key]" in page
    assert document["error_type"] == "AUTH_ERROR"
    assert "sk-a-wrong-key" not in page + str(document)


def test_a_refused_form_does_not_send_the_key_back(client, team, owner):
    client.force_login(owner)

    response = client.post(
        "/connections/new/", {"kind": "openai", "name": "m", "address": "nonsense", "key": KEY}
    )

    assert "must start with http" in response.text
    assert KEY not in response.text


@pytest.mark.parametrize(
    "address", ["ftp://host", "host/v1", "http://user:pw@host", "http://host/?key=1", "http://["]
)
def test_an_address_that_is_no_plain_url_is_refused(team, owner, address):
    with pytest.raises(InvalidArgumentError):
        connect(owner, team, address)


def test_a_key_that_could_break_a_header_is_refused(team, owner):
    with pytest.raises(InvalidArgumentError, match="line break"):
        connect(owner, team, "http://127.0.0.1:9", "a\r\nX-Other: b")


def test_a_key_given_with_a_launch_is_private_to_its_user(team, owner, member, site_admin):
    connections.approve_address(actor=site_admin, address="http://127.0.0.1:9")
    options = {"team": team, "kind": "openai", "address": "http://127.0.0.1:9", "save": False}

    private = connections.connection_for_launch(actor=member, key=KEY, **options)

    assert not Connection.visible_to(owner).exists()
    assert connections.connection_for_launch(actor=owner, key="", **options).decrypt_key() == ""
    with pytest.raises(NotAllowedError, match="private to member"):
        connections.require_may_spend(owner, private)


def test_a_launch_cannot_bring_an_unapproved_address(team, member):
    with pytest.raises(NotAllowedError, match="not approved"):
        connections.connection_for_launch(
            actor=member, team=team, kind="openai", address="http://127.0.0.1:9", key=KEY, save=False
        )

    assert not Connection.objects.exists()


def test_a_key_under_another_encryption_key_asks_to_be_entered_again(team, site_admin, settings):
    connection = connect(site_admin, team, "http://127.0.0.1:9")
    settings.ENCRYPTION_KEY = "A" * 43 + "="

    with pytest.raises(AuthError, match="Enter it again"):
        connections.credentials(connection)


def test_the_list_cannot_be_filtered_by_the_key(client, team, viewer):
    client.force_login(viewer)

    assert client.get("/portal/connection/?encrypted_key__startswith=g").status_code == 400


def test_a_connection_outlives_the_plugin_of_its_kind(client, team, owner):
    connection = Connection.objects.create(team=team, name="Old", kind="gone", address="http://127.0.0.1:9")
    client.force_login(owner)

    for url in ("/portal/connection/", "/api/v1/connections/", connection.get_absolute_url()):
        assert "Old" in client.get(url).text
    assert not connections.is_approved(connection)
