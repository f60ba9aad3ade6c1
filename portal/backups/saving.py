"""Making a backup of an installation that may be at work."""

import io
import json
import os
import posixpath
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from portal import deleting, encryption
from portal.backups import contents
from portal.backups.contents import Manifest, MigrationName, TableFacts
from portal.backups.tables import Table, tables_after, unknown_among
from portal.errors import InvalidArgumentError
from portal.limits import MB

SAMPLE_BYTES = 8192


def save(path: Path) -> tuple[Manifest, list[str]]:
    """Write the file, which appears only once it is whole. Returns what it holds, and warnings."""
    if os.path.lexists(path):
        raise InvalidArgumentError(f"{path} already exists. A backup replaces no file.")
    if not path.parent.is_dir():
        raise InvalidArgumentError(f"There is no folder {path.parent}.")
    with (
        _private_draft(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        backup = _Backup(archive)
        return backup.write(), backup.warnings


class _Backup:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._copied: set[str] = set()
        self.warnings: list[str] = []

    def write(self) -> Manifest:
        loader = MigrationLoader(connection)
        migrations = self._applied(loader)
        self._copy_new_files()
        with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as database:
            # A file is stored before a row names it and deleted after none does, so this leaves none out.
            with deleting.held_back():
                _begin_snapshot(database)
                made_at = timezone.now()
                self._copy_new_files()
            if MigrationLoader(database).applied_migrations.keys() != loader.applied_migrations.keys():
                raise InvalidArgumentError("The database was upgraded during the backup.")
            tables = {t.name: self._copy_table(t, database) for t in tables_after(loader, migrations)}
        manifest = Manifest(
            format=contents.FORMAT,
            release=version("skerry"),
            made_at=made_at,
            migrations=migrations,
            tables=tables,
            files=len(self._copied),
        )
        self._archive.writestr(contents.KEY, settings.ENCRYPTION_KEY)
        self._archive.writestr(contents.MANIFEST, manifest.model_dump_json(indent=1))
        return manifest

    def _applied(self, loader: MigrationLoader) -> list[MigrationName]:
        if not loader.applied_migrations:
            raise InvalidArgumentError(
                "There is no installation to back up. Check SKERRY_HOME and DATABASE_URL."
            )
        names = sorted(name for name in loader.applied_migrations if name[0] in loader.migrated_apps)
        if unknown := unknown_among(loader, names):
            raise InvalidArgumentError(
                f"A later release has upgraded the database ({'.'.join(unknown[0])}). Back it up with that."
            )
        for app in sorted({app for app, _ in loader.applied_migrations} - loader.migrated_apps):
            self.warnings.append(f"The tables of {app} are left out, since that plugin is not installed.")
        return names

    def _copy_new_files(self) -> None:
        for name in _stored_names(""):
            if name not in self._copied:
                with suppress(FileNotFoundError):  # deleted since it was listed
                    self._copy_file(name)

    def _copy_file(self, name: str) -> None:
        with default_storage.open(name) as source:
            # Deflating is most of a backup's time, and is slowest where it gains nothing.
            sample = source.read(SAMPLE_BYTES)
            shrinks = len(zlib.compress(sample, 1)) < 0.8 * len(sample)
            with self._entry(contents.FILES + name, deflated=shrinks) as copy:
                copy.write(sample)
                shutil.copyfileobj(source, copy, MB)
        self._copied.add(name)

    def _copy_table(self, table: Table, database: BaseDatabaseWrapper) -> TableFacts:
        columns, count, unreadable = list(table.fields), 0, 0
        secrets = [place for place, column in enumerate(columns) if column.startswith("encrypted_")]
        encode = json.JSONEncoder(separators=(",", ":")).encode
        with io.BufferedWriter(self._entry(contents.table_entry(table.name), deflated=True), MB) as copy:
            for row in table.read(database):
                copy.write(f"{encode(row)}\n".encode())
                count += 1
                for place in secrets:
                    unreadable += bool(row[place]) and not encryption.is_readable(row[place])
        if unreadable:
            self.warnings.append(
                f"This machine's encryption key does not open {unreadable:,} of the secrets in {table.name}, "
                "so a restored portal will not either. Back up with the portal's own key."
            )
        return TableFacts(columns=columns, rows=count, last_id=table.last_id(database))

    def _entry(self, name: str, *, deflated: bool) -> Any:
        self._archive.compression = zipfile.ZIP_DEFLATED if deflated else zipfile.ZIP_STORED
        return self._archive.open(name, "w", force_zip64=True)


def _begin_snapshot(database: BaseDatabaseWrapper) -> None:
    """From now on this connection sees one moment, and holds up no writer."""
    with database.cursor() as cursor:
        if database.vendor == "postgresql":
            cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        else:
            cursor.execute("BEGIN DEFERRED")
        cursor.execute("SELECT count(*) FROM django_migrations")  # the first read fixes the moment


def _stored_names(folder: str) -> Iterator[str]:
    try:
        folders, files = default_storage.listdir(folder)
    except FileNotFoundError:
        return
    yield from (posixpath.join(folder, name) for name in sorted(files))
    for name in sorted(folders):
        yield from _stored_names(posixpath.join(folder, name))


@contextmanager
def _private_draft(path: Path) -> Iterator[IO[bytes]]:
    descriptor, draft = tempfile.mkstemp(prefix=f"{path.name[:50]}.", suffix=".partial", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).rename(path)
    finally:
        Path(draft).unlink(missing_ok=True)
