"""Putting a backup in place of this installation: all of it, or else nothing changes."""

import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management.color import no_style
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from pydantic import ValidationError

from portal import encryption
from portal.backups import contents
from portal.backups.contents import Manifest
from portal.backups.tables import Row, Table, migrations_named, tables_after, unknown_among
from portal.doctor import LANDMARK
from portal.errors import InvalidArgumentError
from portal.files import safe_path
from portal.limits import MB
from portal.models import Lease, User

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValidationError)


@contextmanager
def opened(path: Path) -> Iterator["Backup"]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield Backup(archive)
    except _DAMAGE as error:
        raise InvalidArgumentError(f"{path} is damaged, or is not a backup of Skerry: {error}") from error


def is_occupied() -> bool:
    """Whether there is an installation to lose. Refuses a database that is not this command's to replace."""
    if connection.vendor == "sqlite":  # even a file that can no longer be opened
        file = Path(connection.settings_dict["NAME"])
        with suppress(DatabaseError):
            return file.exists() and bool(connection.introspection.table_names())
        return True
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
            "AND pid <> pg_backend_pid() AND usename = current_user AND backend_type = 'client backend'"
        )
        if others := cursor.fetchone()[0]:
            raise InvalidArgumentError(
                f"The database has {others} other connections. Stop every portal and worker that uses it."
            )
    tables = connection.introspection.table_names()
    if tables and User._meta.db_table not in tables:
        raise InvalidArgumentError("The database holds another program's tables. Give Skerry one of its own.")
    return bool(tables)


class Backup:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.manifest = self._read_manifest()
        keys = archive.read(contents.KEY).decode().split(",")
        self._cipher = MultiFernet([Fernet(key.strip()) for key in keys])

    def _read_manifest(self) -> Manifest:
        text, loader = self._archive.read(contents.MANIFEST), MigrationLoader(None)
        manifest = Manifest.model_validate_json(text)
        if absent := sorted({app for app, _ in manifest.migrations} - loader.migrated_apps):
            raise InvalidArgumentError(
                f"The backup holds the tables of {', '.join(absent)}. Install that plugin, "
                f"or Skerry {manifest.release} or later."
            )
        if manifest.format > contents.FORMAT or unknown_among(loader, manifest.migrations):
            raise InvalidArgumentError(
                f"A later Skerry ({manifest.release}), or a later plugin, made this backup. Upgrade first."
            )
        return manifest

    def restore(self) -> None:
        """Leaves the database as the backup's release had it. Migrating is the next step."""
        for name in self.manifest.tables:  # zipfile checks an entry's sum on reaching its end
            with self._archive.open(contents.table_entry(name)) as lines:
                while lines.read(MB):
                    pass
        self._restore_files()  # first: they harm nothing while no row names them
        emptied = _new_sqlite_file if connection.vendor == "sqlite" else _tables_dropped
        with emptied():
            executor = MigrationExecutor(connection)
            plan = [(each, False) for each in migrations_named(executor.loader, self.manifest.migrations)]
            executor.migrate([], plan)
            self._restore_tables(tables_after(executor.loader, self.manifest.migrations))

    def _restore_files(self) -> None:
        for entry in self._archive.infolist():
            # The landmark is under the old installation's key, and would turn this one's workers away.
            is_landmark = entry.filename == contents.FILES + LANDMARK
            if entry.filename.startswith(contents.FILES) and not (entry.is_dir() or is_landmark):
                # Read to its end first, so that a damaged copy never replaces a sound file.
                with self._archive.open(entry) as source, tempfile.SpooledTemporaryFile(8 * MB) as checked:
                    shutil.copyfileobj(source, checked, MB)
                    default_storage.save(
                        safe_path(entry.filename.removeprefix(contents.FILES)), File(checked)
                    )

    def _restore_tables(self, tables: list[Table]) -> None:
        by_name = {table.name: table for table in tables}
        with connection.constraint_checks_disabled(), transaction.atomic():
            connection.check_constraints()
            # Migrations may have made rows, and the backup has its own copies of those.
            connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), list(by_name)))
            for name, facts in self.manifest.tables.items():
                by_name[name].write(connection, facts.columns, self._rows(name, facts.columns))
                if facts.last_id:
                    by_name[name].count_on_from(connection, facts.last_id)
            connection.check_constraints()
            # Their holders belong to the old installation.
            by_name[Lease._meta.db_table].model._base_manager.all().delete()

    def _rows(self, table: str, columns: list[str]) -> Iterator[Row]:
        secrets = [place for place, column in enumerate(columns) if column.startswith("encrypted_")]
        with self._archive.open(contents.table_entry(table)) as lines:
            for row in map(json.loads, lines):
                for place in secrets:
                    row[place] = self._under_our_key(row[place])
                yield row

    def _under_our_key(self, stored: str | None) -> str | None:
        try:
            return stored and encryption.encrypt(self._cipher.decrypt(stored).decode())
        except InvalidToken:
            return stored  # as unreadable as it was


@contextmanager
def _tables_dropped() -> Iterator[None]:
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        for name in connection.introspection.table_names():
            cursor.execute(f"DROP TABLE IF EXISTS {connection.ops.quote_name(name)} CASCADE")
        yield
        cursor.execute("ANALYZE")


@contextmanager
def _new_sqlite_file() -> Iterator[None]:
    place = Path(connection.settings_dict["NAME"])
    connection.close()
    with tempfile.TemporaryDirectory(prefix="restoring-", dir=place.parent) as folder:
        draft = connection.settings_dict["NAME"] = Path(folder, place.name)
        try:
            yield
        finally:
            connection.close()  # which folds the write-ahead log into the file
            connection.settings_dict["NAME"] = place
        for suffix in ("-wal", "-shm"):
            Path(f"{place}{suffix}").unlink(missing_ok=True)
        draft.replace(place)
