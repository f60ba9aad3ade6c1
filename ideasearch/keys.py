"""IdeaSearch's api_keys.json, and keeping keys out of what is stored."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, conlist

from fleet.serving import credentials_of
from ideasearch.models import StationJob, TextSearch
from portal.errors import InvalidArgumentError, SkerryError
from portal.services import connections

_KEY = re.compile(r"\bsk-(?=[\w-]{0,200}[0-9*])[\w*-]{12,}|(?<=magnus-secret:)[\w-]+", re.ASCII)


class KeyEntry(BaseModel, str_strip_whitespace=True):
    api_key: str = Field(max_length=8000)
    base_url: str = Field(max_length=500)
    model: str = Field(min_length=1, max_length=200)


_ENTRIES = TypeAdapter[list[KeyEntry]](conlist(KeyEntry, min_length=1, max_length=100))


def entries_for(alias: str, keys: dict[str, Any]) -> list[KeyEntry]:
    """Only a chosen model's entries are read, so that the rest of the file can be a template."""
    if alias not in keys:
        raise InvalidArgumentError(
            f"{alias!r} is not in the keys file. It has: {', '.join(list(keys)[:50])}."
        )
    try:
        return _ENTRIES.validate_python(keys[alias])
    except ValidationError:  # whose message would quote the key
        raise InvalidArgumentError(
            f"In the keys file, {alias!r} must be a list of 1 to 100 objects, each with the texts api_key, "
            "base_url and model."
        ) from None


def require_one_key_an_address(entries: list[KeyEntry]) -> None:
    """Saving replaces an address's key, so every model there would be asked with the last."""
    keys: dict[str, str] = {}
    for entry in entries:
        address = entry.base_url.rstrip("/")
        if keys.setdefault(address, entry.api_key) != entry.api_key:
            raise InvalidArgumentError(
                f"The keys file has several keys for {address or 'OpenAI'}, and a connection holds one. "
                "Leave out --save-connection."
            )


def without_keys(text: str) -> str:
    """Providers quote keys in their errors, and a diary copies those."""
    return _KEY.sub("[key]", text)


def redactor(run_id: int) -> Callable[[str], str]:
    """Removes the keys that a run was given, and whatever else looks like one."""
    known = []
    for search in TextSearch.objects.filter(pk=run_id):
        for model in search.recipe.models:
            with suppress(SkerryError):  # deleted since the launch
                known.append(credentials_of(model))
    for job in StationJob.objects.filter(pk=run_id):
        with suppress(SkerryError):
            known += [connections.credentials(job.connection)] if job.connection else []

    def redact(text: str) -> str:
        for credentials in known:
            text = credentials.redact(text)
        return without_keys(text)

    return redact
