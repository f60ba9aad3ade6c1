"""Lets PostgreSQL keep the plans of statements that are run for each candidate.

Django sends each statement as new text, and planning a small one costs the server more than running it.
"""

import time
from typing import Any
from weakref import WeakKeyDictionary

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

# A plan that scans an empty table would otherwise stay in use while the table fills.
PLAN_SECONDS = 2

_planned_at = WeakKeyDictionary[BaseDatabaseWrapper, float]()


def keeping_cursor() -> CursorWrapper:
    """For statements whose best plan is the same whatever their parameters."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql":
        return database.cursor()
    import psycopg  # which SQLite's processes do without

    database.close_if_health_check_failed()
    database.ensure_connection()
    with database.wrap_database_errors:
        if (now := time.monotonic()) - _planned_at.get(database, 0) > PLAN_SECONDS:
            _planned_at[database] = now
            database.connection.execute("DISCARD PLANS")
        binding: Any = psycopg.Cursor(database.connection)
    return database.make_debug_cursor(binding) if database.queries_logged else database.make_cursor(binding)
