import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
from pathlib import Path

import pytest
from django.conf import settings
from filelock import FileLock
from hypothesis import settings as hypothesis_settings

from fleet.sandbox.machine import kernel
from portal.models import Role, Team, User
from tests.fakes.model_server import ModelServer
from tests.live import SKERRY, installation
from tests.scheduling import SHARED_PORTAL

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


# A background job ignores Ctrl-C, and so would the commands to which the tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


def missing(what):
    """A newcomer's machine may lack it. CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


@pytest.fixture(scope="session")
def shared():
    """Sample folders and other programs' output, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        missing("the folder of samples beside the checkout")
    return folder


@pytest.fixture(scope="session")
def migrate(tmp_path_factory, worker_id):
    """Puts an SQLite database with every table at a path. Migrating takes seconds, so it is done once."""
    base = tmp_path_factory.getbasetemp()
    home = (base if worker_id == "master" else base.parent) / "migrated"

    def migrate(path):
        if os.environ.get("DATABASE_URL"):
            return
        with FileLock(home.with_suffix(".lock")):
            if not home.exists():
                variables = os.environ | {"SKERRY_HOME": str(home)}
                subprocess.run([SKERRY, "manage", "migrate", "--verbosity", "0"], env=variables, check=True)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with contextlib.closing(sqlite3.connect(home / "db.sqlite3")) as database:
                database.execute("VACUUM INTO ?", [str(path)])

    return migrate


@pytest.fixture(scope="session")
def django_db_keepdb(migrate, django_db_modify_db_settings):
    if os.environ.get("DATABASE_URL"):
        return False
    migrate(Path(settings.DATABASES["default"]["TEST"]["NAME"]))
    return True


@pytest.fixture
def team(db):
    return Team.objects.create(name="Optimisers")


def person(name, team, role):
    user = User.objects.create_user(name)
    team.memberships.create(user=user, role=role)
    return user


@pytest.fixture
def owner(team):
    return person("owner", team, Role.OWNER)


@pytest.fixture
def member(team):
    return person("member", team, Role.MEMBER)


@pytest.fixture
def viewer(team):
    return person("viewer", team, Role.VIEWER)


@pytest.fixture
def outsider(db):
    return person("outsider", Team.objects.create(name="Others"), Role.OWNER)


@pytest.fixture
def site_admin(db):
    return User.objects.create_superuser("site-admin")


@pytest.fixture
def world(team, owner, site_admin):
    """Rows of every kind: see tests/access."""
    from tests.access.walking import new_world  # imports every view

    return new_world(team, owner, site_admin)


@pytest.fixture
def model_server():
    with ModelServer(key="sk-test-key-0123456789") as server:
        yield server


def _runnable(portal):
    if kernel().lacks:
        portal.environment["SKERRY_SANDBOX"] = "off"
    return portal


@pytest.fixture
def empty_portal(tmp_path):
    """An installation of the test's own, as before its very first start."""
    with installation(tmp_path) as portal:
        yield _runnable(portal)


@pytest.fixture
def fresh_portal(tmp_path, migrate):
    """An installation of the test's own, not yet started."""
    with installation(tmp_path) as portal:
        migrate(portal.home / "db.sqlite3")
        yield _runnable(portal)


@pytest.fixture(scope="session")
def portal(tmp_path_factory, migrate, request):
    """A running portal that tests share, so they must not assume that it is empty."""
    with installation(tmp_path_factory.mktemp("portal")) as portal:
        migrate(portal.home / "db.sqlite3")
        request.config.stash[SHARED_PORTAL] = portal
        yield _runnable(portal).start()
    assert "Traceback" not in portal.log.read_text(), portal.log.read_text()


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        missing("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def browser():
    """Not for a whole session: while Playwright's event loop runs, Django refuses database calls."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, portal):
    """A page signed in to the shared portal. A script error, a breach of the content policy or a request to
    another host fails the test."""
    problems = []
    with browser.new_context(base_url=portal.url, viewport={"width": 1400, "height": 950}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("request", lambda request: request.url.startswith(portal.url) or problems.append(request.url))
        page.goto(portal.ask("sign-in")["url"])
        yield page
    assert problems == []
