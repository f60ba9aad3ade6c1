"""Writes of hundreds of thousands of rows, where building a model instance for each is most of the cost."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import orjson
from django.db import connection, models

from portal.text import storable

T = TypeVar("T")


def insert(model: type[models.Model], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Each row has a value for each named field, and an id for a relation. No default is filled in.

    Text and JSON are made storable. None is NULL, in a JSON field too.
    """
    places = ", ".join(["%s"] * len(names))
    _execute(
        f"INSERT INTO {{table}} ({', '.join(['{}'] * len(names))}) VALUES ({places})", model, names, rows
    )


def update(model: type[models.Model], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As `insert`, with each row's id after its values."""
    _execute(f"UPDATE {{table}} SET {', '.join(['{} = %s'] * len(names))} WHERE id = %s", model, names, rows)


def _execute(
    sql: str, model: type[models.Model], names: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    by_name = {name: field for field in model._meta.concrete_fields for name in (field.name, field.attname)}
    fields = [by_name[name] for name in names]
    adapters = [(index, adapt) for index, field in enumerate(fields) if (adapt := _adapter(field))]
    prepared = [list(row) for row in rows]
    for row in prepared:
        for index, adapt in adapters:
            if row[index] is not None:
                row[index] = adapt(row[index])
    quote = connection.ops.quote_name
    columns = [quote(str(field.column)) for field in fields]
    if prepared:
        with connection.cursor() as cursor:
            cursor.executemany(sql.format(*columns, table=quote(model._meta.db_table)), prepared)


def _adapter(field: "models.Field[Any, Any]") -> Callable[[Any], Any] | None:
    if isinstance(field, models.JSONField):
        return _json
    if isinstance(field, models.TextField | models.CharField | models.FloatField):
        return storable
    if isinstance(field, models.DateTimeField):
        return connection.ops.adapt_datetimefield_value
    return None


def _json(value: Any) -> str:
    try:
        text = orjson.dumps(value).decode()
    except TypeError:  # half a surrogate pair, or an integer past 64 bits
        return json.dumps(storable(value))
    return json.dumps(storable(value)) if "\\u0000" in text else text


def slices(items: Iterable[T], size: int = 900) -> Iterator[list[T]]:
    """Few enough for one query's parameters."""
    listed = list(items)
    return (listed[start : start + size] for start in range(0, len(listed), size))
