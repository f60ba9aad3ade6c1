"""Loads Django for the commands that act on this machine."""

import atexit
import multiprocessing
import os
from typing import TYPE_CHECKING

from filelock import FileLock

from portal.errors import InvalidArgumentError, NetworkError
from portal.home import home

if TYPE_CHECKING:
    from portal.models import User

VENDOR_VARIABLES = ("OPENAI_", "FAMOU_", "MAGNUS_")


def load_django() -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.db import connections

    atexit.register(connections.close_all)  # which folds SQLite's log into its file
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"  # never another project's
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise InvalidArgumentError(str(error)) from error
    except ValueError as error:
        raise InvalidArgumentError(f"A setting cannot be read: {error}") from error


def isolate() -> None:
    """For a process that serves or works: its files are private, and it has none of its starter's keys."""
    os.umask(0o077)
    # Vendors' SDKs and Celery read their own variables unasked.
    for name in list(os.environ):
        if name.startswith((*VENDOR_VARIABLES, "CELERY_")):
            del os.environ[name]


def prepare() -> "User":
    """Load Django, bring the database up to date, and return the operator, whose token file is then valid."""
    load_django()
    from django.db import OperationalError, connection
    from django.db.migrations.executor import MigrationExecutor

    from portal.services import accounts

    with FileLock(home() / "prepare.lock"):
        try:
            executor = MigrationExecutor(connection)
        except OperationalError as error:
            raise NetworkError(f"The database cannot be opened: {error}") from error
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            _migrate()
        operator = accounts.operator()
        accounts.ensure_token_file(operator)
    return operator


def _migrate() -> None:
    """In a child: it leaves gaps all over memory, and each worker would copy every page that it filled."""
    from django.core.management import call_command
    from django.db import connection

    connection.close()
    child = multiprocessing.get_context("fork").Process(target=lambda: call_command("migrate", verbosity=0))
    child.start()
    child.join()
    if child.exitcode:
        raise NetworkError("The database could not be brought up to date. The reason is above.")
