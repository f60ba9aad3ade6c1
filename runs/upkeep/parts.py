"""What a plugin has to say, and to do, when a run is deleted. Its tables are found without being named."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from django.db.models import QuerySet

from portal.plugins import Registry
from runs.models import Run


@dataclass(frozen=True)
class DeletionPart:
    applies: Callable[[Run], bool]
    obstacle: Callable[[Run], str] = lambda run: ""
    """Why it cannot be deleted yet. A run that can be cancelled has to be, unless it is beyond reach."""
    is_beyond_reach: Callable[[Run], bool] = lambda run: False
    warning: Callable[[Run], str] = lambda run: ""
    """What stays elsewhere. It is shown before the yes."""
    detach: Callable[[Run], None] = lambda run: None
    """Called in the transaction that hides the run. Afterwards no worker may have a reason to touch it."""
    files: Callable[[Run], Iterable[str]] = lambda run: ()
    """The names in storage that its rows hold. Each is freed unless `portal.registries.file_users` has it."""
    finish: Callable[[Run], None] = lambda run: None
    """Called in the last transaction, for rows that the run's own point to. One-to-one rows still exist."""
    connections: Callable[[QuerySet[Run]], Iterable[int | None]] = lambda runs: ()
    """The ids of those that any of these runs use. A private key goes with the last run that uses it."""


deletion_parts = Registry("part in deleting a run", DeletionPart)


def parts_in(run: Run) -> list[DeletionPart]:
    return [part for part in deletion_parts.values() if part.applies(run)]
