"""Queries that are asked for each candidate, and so are compiled only once.

The ORM takes ten times as long to build and compile a small query as SQLite takes to answer it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Expression, Field, Model, QuerySet
from django.db.models.query import ModelIterable

from portal.plans import keeping_cursor

Row = TypeVar("Row")


class _Blank(Expression):
    """Stands for an argument, in the query and among its parameters."""

    def __init__(self, place: int) -> None:
        super().__init__(output_field=Field())
        self.place = place

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)


class _Statement:
    def __init__(self, rows: QuerySet[Any, Any]) -> None:
        compiler = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        self._sql, self._parameters = compiler.as_sql()
        columns = [column for column, _, _ in compiler.select]
        self._converters = compiler.get_converters(columns)
        self._make: Callable[[list[Any]], Any] = tuple
        if rows._iterable_class is ModelIterable:
            names = [column.target.attname for column in columns]
            self._make = functools.partial(rows.model.from_db, DEFAULT_DB_ALIAS, names)

    def run(self, values: Sequence[Any], *, keeps_plan: bool) -> list[Any]:
        with keeping_cursor() if keeps_plan else connection.cursor() as cursor:
            cursor.execute(
                self._sql, [values[it.place] if type(it) is _Blank else it for it in self._parameters]
            )
            found = [list(row) for row in cursor.fetchall()]
            database = cursor.db
        for index, (converters, column) in self._converters.items():
            for row in found:
                for convert in converters:
                    row[index] = convert(row[index], column, database)
        return [self._make(row) for row in found]


def prepared(
    build: Callable[..., QuerySet[Any, Row]], *, keeps_plan: bool = False
) -> Callable[..., list[Row]]:
    """Turn a function that builds a queryset into one that returns its rows: instances, or else tuples.

    Positional arguments may only be compared with. Each is a number, text or date, or a list for `__in`.
    Keyword arguments may shape the query, which is compiled for each set of them.
    """

    @functools.lru_cache(maxsize=64)
    def statement(lengths: tuple[int | None, ...], **shape: Any) -> _Statement:
        blanks = map(_Blank, range(sum(length or 1 for length in lengths)))
        arguments = [[next(blanks) for _ in range(length)] if length else next(blanks) for length in lengths]
        return _Statement(build(*arguments, **shape))

    @functools.wraps(build)
    def rows(*arguments: Any, **shape: Any) -> list[Row]:
        lengths, values = list[int | None](), []
        for argument in arguments:
            if not isinstance(argument, list):
                lengths.append(None)
                values.append(argument)
            elif argument:
                # Filled up to a power of two, so that a few statements serve lists of every length.
                lengths.append(length := 1 << (len(argument) - 1).bit_length())
                values += argument + argument[:1] * (length - len(argument))
            else:
                return []
        return statement(tuple(lengths), **shape).run(values, keeps_plan=keeps_plan)

    return rows


def planned(build: Callable[..., QuerySet[Any, Row]]) -> Callable[..., list[Row]]:
    """As `prepared`, and PostgreSQL keeps one plan for all arguments. So none may match far more rows."""
    return prepared(build, keeps_plan=True)


@prepared
def _first_key(value: Any, *, model: type[Model], field: str) -> QuerySet[Any, Any]:
    return model._base_manager.filter(**{field: value}).order_by().values_list("pk")[:1]


def has_row(model: type[Model], **where: int) -> bool:
    """As `exists()` with one condition. Each poll of a run's page asks a dozen such questions."""
    [(field, value)] = where.items()
    return bool(_first_key(value, model=model, field=field))
