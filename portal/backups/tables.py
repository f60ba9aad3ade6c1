"""Any model's rows as JSON arrays, which mean the same to SQLite and PostgreSQL."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from django.apps.registry import Apps
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.migration import Migration
from django.db.models.functions import Cast

from portal.backups.contents import MigrationName
from portal.text import storable

Field = models.Field[Any, Any]
Row = list[Any]

ROWS_AT_ONCE = 200  # a row may hold megabytes
_SAME_IN_JSON = (models.IntegerField, models.FloatField, models.BooleanField)
_TEXT = (models.CharField, models.TextField)


def unknown_among(loader: MigrationLoader, names: Iterable[MigrationName]) -> list[MigrationName]:
    squashed = {name for migration in loader.disk_migrations.values() for name in migration.replaces}
    return [name for name in names if name not in loader.disk_migrations and name not in squashed]


def migrations_named(loader: MigrationLoader, names: Iterable[MigrationName]) -> list[Migration]:
    return [migration for name in names if (migration := loader.graph.nodes.get(name))]


def tables_after(loader: MigrationLoader, names: Iterable[MigrationName]) -> list["Table"]:
    """The tables as these migrations leave them, whatever today's models say."""
    nodes: Any = [name for name in names if name in loader.graph.nodes]
    apps: Apps = loader.project_state(nodes).apps
    stored = [m for m in apps.get_models(include_auto_created=True) if m._meta.managed and not m._meta.proxy]
    return [Table(model) for model in stored if not model._meta.required_db_vendor]


class Table:
    def __init__(self, model: type[models.Model]) -> None:
        self.model = model
        self.name = model._meta.db_table
        self.fields = {
            str(field.column): field for field in model._meta.local_concrete_fields if not field.generated
        }

    def read(self, database: BaseDatabaseWrapper) -> Iterator[Row]:
        fields = list(self.fields.values())
        # JSON travels as text, which keeps its null apart from SQL's and spares parsing it.
        wanted = [
            Cast(f.attname, models.TextField()) if isinstance(f, models.JSONField) else models.F(f.attname)
            for f in fields
        ]
        query = models.QuerySet(self.model).order_by("pk").values_list(*wanted).query
        rows = query.get_compiler(connection=database).results_iter(
            chunked_fetch=True, chunk_size=ROWS_AT_ONCE
        )
        return _converted(rows, [_encoder(field) for field in fields])

    def write(self, database: BaseDatabaseWrapper, columns: Sequence[str], rows: Iterable[Row]) -> None:
        quote = database.ops.quote_name
        target = f"{quote(self.name)} ({', '.join(map(quote, columns))})"
        prepared = _converted(rows, [_decoder(self.fields[column], database) for column in columns])
        with database.cursor() as cursor, database.wrap_database_errors:
            if database.vendor == "postgresql":
                with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                    for row in prepared:
                        copy.write_row(row)
            else:
                places = ", ".join(["%s"] * len(columns))
                cursor.executemany(f"INSERT INTO {target} VALUES ({places})", prepared)  # type: ignore[arg-type]

    def last_id(self, database: BaseDatabaseWrapper) -> int | None:
        if not (counted := self.model._meta.auto_field):
            return None
        with database.cursor() as cursor:
            if database.vendor == "postgresql":
                names = [database.ops.quote_name(self.name), counted.column]
                cursor.execute("SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))", names)
            else:
                cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [self.name])
            return cursor.fetchone()[0] or None

    def count_on_from(self, database: BaseDatabaseWrapper, last_id: int) -> None:
        counted = self.model._meta.auto_field
        assert counted
        last_id = max(last_id, models.QuerySet(self.model).aggregate(last=models.Max("pk"))["last"] or 0)
        with database.cursor() as cursor:
            if database.vendor == "postgresql":
                names = [database.ops.quote_name(self.name), counted.column]
                cursor.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [*names, last_id])
            else:
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [self.name])
                cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [self.name, last_id])


def _converted(
    rows: Iterable[Iterable[Any]], converters: Sequence[Callable[[Any], Any] | None]
) -> Iterator[Row]:
    needed = [(place, convert) for place, convert in enumerate(converters) if convert]
    for row in map(list, rows):
        for place, convert in needed:
            if row[place] is not None:
                row[place] = convert(row[place])
        yield row


def _is_plain(field: Field, kinds: tuple[type[Field], ...]) -> bool:
    while isinstance(field, models.ForeignKey):
        field = field.target_field
    return isinstance(field, kinds) and not hasattr(field, "from_db_value")


def _encoder(field: Field) -> Callable[[Any], Any] | None:
    if isinstance(field, models.JSONField) or _is_plain(field, _SAME_IN_JSON + _TEXT):
        return None
    return lambda value: field.value_to_string(SimpleNamespace(**{field.attname: value}))  # type: ignore[arg-type]


def _decoder(field: Field, database: BaseDatabaseWrapper) -> Callable[[Any], Any] | None:
    if isinstance(field, models.JSONField):
        return _storable_json
    if _is_plain(field, _SAME_IN_JSON + _TEXT):
        return storable if _is_plain(field, _TEXT) else None  # SQLite takes NUL, and PostgreSQL does not
    prepare = partial(field.get_db_prep_save, connection=database)
    return lambda value: prepare(field.to_python(value))


def _storable_json(text: str) -> str:
    return json.dumps(storable(json.loads(text))) if "\\u0000" in text or "\\ud" in text else text
