"""Frees stored files, without taking one from under an upload that is about to use it.

A file is stored before the row that names it is committed. So a discarded file waits out a grace period,
which storing it again starts anew, and goes only if no row names it by then.
"""

from collections.abc import Iterable
from datetime import timedelta

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from portal import deleting
from portal.bulk import slices
from portal.models import DiscardedFile
from portal.registries import file_users

GRACE = timedelta(hours=1)
AT_ONCE = 500


def discard(names: Iterable[str]) -> None:
    """Names in Django's storage that may no longer be needed."""
    rows = (DiscardedFile(name=name, due_at=Now() + GRACE) for name in set(names))
    DiscardedFile.objects.bulk_create(
        rows, AT_ONCE, update_conflicts=True, update_fields=["due_at"], unique_fields=["name"]
    )


def reprieve(names: Iterable[str]) -> None:
    """Call before relying on stored files. If one is being freed just now, this waits until it is gone."""
    for some in slices(names):
        if (discarded := DiscardedFile.objects.filter(name__in=some)).exists():
            discarded.update(due_at=Now() + GRACE)


def due() -> QuerySet[DiscardedFile]:
    return DiscardedFile.objects.filter(due_at__lte=Now())


def free_some() -> None:
    names = set(due().values_list("name", flat=True)[:AT_ONCE])
    used = {name for users in file_users.values() for name in users.among(names)} if names else set()
    if names and deleting.is_held_back():
        return
    for name in names:
        with transaction.atomic():  # the row's lock holds off a reprieve until the file is gone
            if due().filter(name=name).delete()[0] and name not in used:
                default_storage.delete(name)
