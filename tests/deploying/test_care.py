"""Settings, `skerry doctor` and key rotation."""

import os

import pytest
from cryptography.fernet import Fernet
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from environ import Env

from portal import deployment, doctor, encryption, housekeeping, leases, workers
from portal.celery import Queue
from portal.errors import InvalidArgumentError
from portal.services import keys
from runs.alerts.models import Destination


@pytest.fixture(autouse=True)
def own_home(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path))
    settings.HOME, settings.FILES = tmp_path, str(tmp_path / "files")
    settings.STORAGES = settings.STORAGES | {"default": deployment.file_storage(settings.FILES, Env())}
    settings.ENCRYPTION_KEY = new_key()
    (tmp_path / "encryption.key").write_text(settings.ENCRYPTION_KEY)
    (tmp_path / "token").touch()
    doctor.leave_landmark()


@pytest.fixture
def secrets(team, owner):
    """One in each encrypted column. Returns a function that reads them back."""
    key = team.connections.create(name="Lab", encrypted_key=encryption.encrypt("key"))
    team.connections.create(name="No key")
    alert = Destination.objects.create(name="Chat", encrypted_address=encryption.encrypt("address"))

    def read():
        key.refresh_from_db()
        alert.refresh_from_db()
        return [key.decrypt_key(), encryption.decrypt(alert.encrypted_address, what="The address")]

    return read


def new_key():
    return Fernet.generate_key().decode()


def problems():
    return {
        it.check: it.detail for it in doctor.examine() if it.status == "problem" and it.check != "sandbox"
    }


def test_doctor_names_the_processes_that_are_missing_and_then_nothing(db):
    workers.beat(1, [Queue.CONTROL, Queue.SEARCH], [])
    assert problems().keys() == {"workers", "scheduler"}
    assert "No worker listens to ingest, evaluate" in problems()["workers"]

    workers.beat(1, list(Queue), [])
    leases.show_alive("scheduler:elsewhere")
    assert problems() == {}


def test_a_worker_with_another_key_may_not_join_and_doctor_names_what_it_cannot_read(secrets, settings):
    doctor.require_fit_to_join()
    settings.ENCRYPTION_KEY = new_key()

    with pytest.raises(InvalidArgumentError, match="Set SKERRY_ENCRYPTION_KEY"):
        doctor.require_fit_to_join()
    assert "2 of 2 stored secrets are under another key: connection" in problems()["secrets"]


def test_a_worker_without_the_portals_files_may_not_join(db):
    default_storage.delete(doctor.LANDMARK)

    with pytest.raises(InvalidArgumentError, match="Set SKERRY_FILES"):
        doctor.require_fit_to_join()


def test_a_worker_older_than_the_database_may_not_join(db):
    MigrationRecorder(connection).record_applied("portal", "9999_next_year")

    with pytest.raises(InvalidArgumentError, match="newer than this Skerry"):
        doctor.require_fit_to_join()


def test_doctor_reports_a_database_that_cannot_be_opened_and_goes_on(fresh_portal, tmp_path):
    refusal = fresh_portal.refusal("doctor", DATABASE_URL=f"sqlite:///{tmp_path}/no/such/folder")

    found = {finding["check"]: finding["status"] for finding in refusal["findings"]}
    assert (found["database"], found["workers"], found["broker"]) == ("problem", "skipped", "ok")


@pytest.mark.parametrize(
    ("read", "text", "named"),
    [
        (deployment.labels, "gpu,Big One", "'Big One'"),
        (deployment.public_url, "skerry.example.org", "SKERRY_PUBLIC_URL"),
        (deployment.public_url, "https://example.org/skerry", "no path"),
        (lambda text: deployment.file_storage(text, Env()), "files", "absolute path"),
        (lambda text: deployment.file_storage(text, Env()), "s3://bucket", "SKERRY_S3_ACCESS_KEY"),
        (lambda text: deployment.oidc_client(text, Env()), "https://id.test", "SKERRY_OIDC_CLIENT_ID"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(read, text, named):
    with pytest.raises(ImproperlyConfigured, match=named):
        read(text)


def test_the_rotation_tests_know_every_encrypted_column(secrets):
    columns = [
        field.name for model in apps.get_models() for field in model._meta.fields if "crypt" in field.name
    ]

    assert sorted(secret.column for secret in encryption.everything_stored()) == sorted(columns)


def test_after_a_rotation_the_new_key_alone_opens_everything(secrets, site_admin, settings):
    with pytest.raises(InvalidArgumentError, match="holds one key"):
        keys.encrypt_again(actor=site_admin)
    new = new_key()
    settings.ENCRYPTION_KEY = f"{new}, {settings.ENCRYPTION_KEY}"

    assert keys.encrypt_again(actor=site_admin) == keys.Rotation(rotated=2)

    settings.ENCRYPTION_KEY = new
    assert secrets() == ["key", "address"]
    doctor.require_fit_to_join()


def test_a_rotation_in_the_home_loses_nothing_when_interrupted(secrets, site_admin, settings, monkeypatch):
    file, old = settings.HOME / "encryption.key", settings.ENCRYPTION_KEY
    monkeypatch.setattr(keys.os, "sync", lambda: None)

    def fail_after_one(everything=encryption.everything_stored):
        yield next(everything())
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(encryption, "everything_stored", fail_after_one)
        with pytest.raises(KeyboardInterrupt):
            keys.replace_home_key(actor=site_admin)
    settings.ENCRYPTION_KEY = file.read_text()
    assert secrets() == ["key", "address"]

    keys.replace_home_key(actor=site_admin)
    settings.ENCRYPTION_KEY = file.read_text()
    assert secrets() == ["key", "address"]
    assert (len(file.read_text()), old in file.read_text()) == (44, False)


@pytest.mark.slow
def test_the_command_replaces_the_homes_key_but_not_under_a_running_portal(fresh_portal):
    file = fresh_portal.start().home / "encryption.key"
    fresh_portal.post("connections/", kind="openai", name="Lab", key="sk-rotated")
    old = file.read_text()
    assert "already" in fresh_portal.refusal("rotate-key")["msg"]
    fresh_portal.interrupt()

    assert fresh_portal.ask("rotate-key") == {"rotated": 1, "unreadable": []}

    assert old not in file.read_text()
    assert fresh_portal.ask("doctor", "secrets")[0]["status"] == "ok"


def test_half_written_files_are_cleared_from_a_shared_folder(settings, tmp_path):
    settings.FILES = str(tmp_path / "shared")
    (whole := tmp_path / "shared/ab" / ("ab" * 32)).parent.mkdir(parents=True)
    for path in (whole, whole.with_suffix("." + "0" * 32)):
        path.touch()
        os.utime(path, (0, 0))

    housekeeping.remove_old_scratch()

    assert list(whole.parent.iterdir()) == [whole]


def test_the_homes_key_is_not_replaced_under_a_running_worker(site_admin):
    workers.beat(1, list(Queue), [])

    with pytest.raises(InvalidArgumentError, match="Stop every worker"):
        keys.replace_home_key(actor=site_admin)


def test_a_rotation_keeps_a_key_that_was_entered_meanwhile(secrets, team):
    seen = list(encryption.everything_stored())
    team.connections.filter(name="Lab").update(encrypted_key=encryption.encrypt("newer"))

    for secret in seen:
        secret.encrypt_again()

    assert secrets() == ["newer", "address"]
