"""What a backup holds, and under which names."""

from datetime import datetime

from pydantic import BaseModel

FORMAT = 1
MANIFEST = "manifest.json"
KEY = "encryption.key"
FILES = "files/"

MigrationName = tuple[str, str]


class TableFacts(BaseModel):
    columns: list[str]
    rows: int
    last_id: int | None
    """The highest id ever given out. A deleted row's id must not come to mean another row."""


class Manifest(BaseModel):
    format: int
    release: str
    made_at: datetime
    migrations: list[MigrationName]
    tables: dict[str, TableFacts]
    files: int

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())


def table_entry(name: str) -> str:
    return f"tables/{name}.jsonl"
