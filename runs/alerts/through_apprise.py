"""Email, webhooks and chat. Apprise is imported on first use, since most processes never send."""

import logging
import re
from typing import TYPE_CHECKING
from urllib.parse import unquote

from portal.errors import InvalidArgumentError, NetworkError
from runs.alerts.registries import Message, Notifier

if TYPE_CHECKING:
    from apprise import NotifyBase

TIMEOUT_SECONDS = 30

# Several chat services find mentions, tags and links even in what they are sent as plain text.
_STARTS_MARKUP = re.compile(r"[@<](?=\S)|\](?=[(\[])")

logging.getLogger("apprise").propagate = False  # its warnings may quote an address


def _service(address: str) -> "NotifyBase":
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(
        app_id="Skerry",
        app_desc="Skerry",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        http_redirects=False,
    )
    if not (service := Apprise.instantiate(address, asset=asset)):
        raise InvalidArgumentError(
            "Apprise cannot use this address. It should look like mailtos://user:password@example.org, "
            "jsons://example.org/hook or a chat service's webhook."
        )
    return service


def send(address: str, message: Message) -> None:
    from apprise import Apprise, NotifyFormat

    service, title, body = _service(address), message.title, message.body
    if service.protocol != "mailto":
        title, body = (_STARTS_MARKUP.sub("\\g<0>\u200b", text) for text in (title, body))
    with Apprise(service).notify(
        body, title, body_format=NotifyFormat.TEXT, timeout=TIMEOUT_SECONDS
    ) as result:
        if not result:
            said = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
            raise NetworkError(_without(address, said) or "The service did not take the message.")


def _without(address: str, text: str) -> str:
    """Any part of an address may be its secret."""
    parts = re.findall(r"[^/:@?&=#,]{4,}", address.partition("://")[2])
    for part in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        text = text.replace(part, "…")
    return text


APPRISE = Notifier("Email, webhook or chat", lambda address: str(_service(address).service_name), send)
