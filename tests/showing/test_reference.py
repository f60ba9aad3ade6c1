"""docs/interfaces.md names every command and every group of endpoints, and nothing that does not exist."""

import re
from importlib.metadata import distribution
from pathlib import Path

from drf_spectacular.generators import SchemaGenerator

REFERENCE = Path(__file__).parents[2].joinpath("docs/interfaces.md").read_text()


def named_under(heading):
    """The first word of each piece of code in the first column of that section's tables, with its row."""
    section = REFERENCE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("| `")]
    return {name: row for row in rows for name in re.findall(r"`([\w-]+)[^`]*`", row.split(" | ")[0])}


def test_every_command_is_in_the_reference():
    commands = distribution("skerry").entry_points.select(group="skerry.commands")

    assert named_under("Commands").keys() == commands.names
    for command in commands:
        for name in getattr(command.load(), "commands", ()):
            assert re.search(rf"`{command.name} [^`]*\b{name}\b", REFERENCE), (command.name, name)


def test_every_group_of_endpoints_is_in_the_reference():
    paths = SchemaGenerator().get_schema(public=True)["paths"]

    assert named_under("Endpoints").keys() == {path.split("/")[3] for path in paths}
