"""Writes of many rows, or of a few very often, where the ORM's own work would be most of the cost."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import orjson
from django.db import DEFAULT_DB_ALIAS, connection, models

from portal.plans import keeping_cursor
from portal.text import storable

T = TypeVar("T")

MOST_PARAMETERS = 900


def insert(model: type[models.Model], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Each row has a value for each named field, and an id for a relation. No default is filled in.

    Text and JSON are made storable. None is NULL, in a JSON field too.
    """
    columns = _columns(model, *names)
    adapted = columns.adapted(rows)
    if connection.vendor != "postgresql":
        _execute_each(f"{columns.insert} VALUES {columns.places}", adapted)
    elif adapted:  # PostgreSQL would parse and plan an INSERT for each row
        with (
            connection.cursor() as cursor,
            connection.wrap_database_errors,
            cursor.copy(columns.copy) as copy,
        ):
            for row in adapted:
                copy.write_row(row)


def update(model: type[models.Model], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As `insert`, with each row's id after its values."""
    columns = _columns(model, *names)
    _execute_each(columns.update, columns.adapted(rows))


def create(instances: Sequence[models.Model]) -> None:
    """As `bulk_create`, for instances of one model whose relations are given by id."""
    if not instances:
        return
    columns = _all_columns(type(instances[0]))
    with keeping_cursor() as cursor:
        for part in slices(instances, MOST_PARAMETERS // columns.count):
            if cursor.db.vendor == "postgresql":  # one statement, and so one plan, for any number of rows
                rows, values = columns.from_json, [_json(list(map(columns.by_column, part)))]
            else:
                rows = f"VALUES {', '.join([columns.places] * len(part))}"
                values = [value for row in columns.adapted(map(columns.read, part)) for value in row]
            cursor.execute(f"{columns.insert} {rows} RETURNING {columns.key}", values)
            for instance, (pk,) in zip(part, cursor.fetchall(), strict=True):
                instance.pk, instance._state.adding, instance._state.db = pk, False, DEFAULT_DB_ALIAS


def delete(model: type[models.Model], ids: Iterable[int]) -> None:
    """For rows that nothing refers to."""
    columns = _columns(model)
    for part in slices(ids):
        with keeping_cursor() as cursor:
            cursor.execute(f"{columns.delete} ({', '.join(['%s'] * len(part))})", part)


def read_binary(rows: models.QuerySet[Any, Any]) -> list[Any]:
    """Rows of numbers and megabytes of bytes, which PostgreSQL would otherwise send as hexadecimal text."""
    if connection.vendor != "postgresql":
        return list(rows)
    import psycopg  # which SQLite's processes do without

    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        return cursor.execute(*rows.query.sql_with_params(), binary=True, prepare=False).fetchall()


def _execute_each(sql: str, rows: list[list[Any]]) -> None:
    if not rows:
        return
    with keeping_cursor() as cursor:
        if len(rows) == 1:
            cursor.execute(sql, rows[0])  # psycopg would set up a pipeline for it
        else:
            cursor.executemany(sql, rows)


class _Columns:
    """Some fields of a model, and the SQL that writes them."""

    def __init__(self, model: type[models.Model], *names: str) -> None:
        known = {name: field for field in model._meta.concrete_fields for name in (field.name, field.attname)}
        fields = [known[name] for name in names]
        quote = connection.ops.quote_name
        table, columns = quote(model._meta.db_table), [quote(str(field.column)) for field in fields]
        self.count, self.key = len(fields), quote(str(model._meta.pk.column))
        self.places = f"({', '.join(['%s'] * self.count)})"
        self.insert = f"INSERT INTO {table} ({', '.join(columns)})"
        self.from_json = f"SELECT {', '.join(columns)} FROM json_populate_recordset(NULL::{table}, %s)"
        self.copy = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
        self.update = f"UPDATE {table} SET {', '.join(f'{it} = %s' for it in columns)} WHERE {self.key} = %s"
        self.delete = f"DELETE FROM {table} WHERE {self.key} IN"
        self._names, self._columns = names, [field.column for field in fields]
        self._integers = [field.column for field in fields if isinstance(field, models.IntegerField)]
        self._adapters = [(index, adapt) for index, field in enumerate(fields) if (adapt := _adapter(field))]

    def read(self, instance: models.Model) -> list[Any]:
        return [getattr(instance, name) for name in self._names]

    def by_column(self, instance: models.Model) -> dict[str | None, Any]:
        row = dict(zip(self._columns, self.read(instance), strict=True))
        return row | {it: int(row[it]) for it in self._integers if row[it] is not None}  # "12.0" is refused

    def adapted(self, rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
        adapted = [list(row) for row in rows]
        for row in adapted:
            for index, adapt in self._adapters:
                if row[index] is not None:
                    row[index] = adapt(row[index])
        return adapted


_columns = cache(_Columns)


@cache
def _all_columns(model: type[models.Model]) -> _Columns:
    return _Columns(model, *(field.attname for field in model._meta.concrete_fields if not _is_made(field)))


def _is_made(field: "models.Field[Any, Any]") -> bool:
    return field.generated or isinstance(field, models.AutoField)


def _adapter(field: "models.Field[Any, Any]") -> Callable[[Any], Any] | None:
    if isinstance(field, models.JSONField):
        return _json
    if isinstance(field, models.TextField | models.CharField | models.FloatField):
        return storable
    if isinstance(field, models.DateTimeField):
        return connection.ops.adapt_datetimefield_value
    return None


def _json(value: Any) -> str:
    with contextlib.suppress(TypeError):  # half a surrogate pair, or an integer past 64 bits
        if "\\u0000" not in (text := orjson.dumps(value).decode()):
            return text
    return json.dumps(storable(value), default=datetime.isoformat)


def slices(items: Iterable[T], size: int = MOST_PARAMETERS) -> Iterator[list[T]]:
    """Few enough for one query's parameters."""
    listed = list(items)
    return (listed[start : start + size] for start in range(0, len(listed), size))
