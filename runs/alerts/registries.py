"""What plugins can add to alerts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from portal.models import Connection, Team
from portal.plugins import Registry
from runs.alerts.models import Kind
from runs.models import Run


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    """Plain text, part of which came from users and models."""


@dataclass(frozen=True)
class Notifier:
    """A way to send alerts. Both functions raise a SkerryError, whose message must not hold the address."""

    label: str
    service_at: Callable[[str], str]
    """Checks an address without calling it, and says what it leads to, such as "Slack"."""
    send: Callable[[str, Message], None]


@dataclass(frozen=True)
class Trouble:
    """The arguments of `raise_alert`."""

    kind: Kind
    about: Run | Team
    message: str
    once: object = ""
    subject: str = ""
    path: str = ""


@dataclass(frozen=True)
class Monitor:
    """Finds what is wrong now. Each trouble is told once, and needs attention until it is no longer found."""

    find: Callable[[], Iterable[Trouble]]
    """Runs with the sweep, so it must be quick and make no remote call."""


@dataclass(frozen=True)
class Credits:
    left: float | None
    granted: float | None = None


@dataclass(frozen=True)
class Meter:
    """Reads an account's credits. It is registered under the name of a kind of connection."""

    read: Callable[[Connection], Credits]
    url_name: str
    """The page on which to top them up."""


notifiers = Registry("notifier", Notifier)
monitors = Registry("monitor", Monitor)
meters = Registry("meter of credits", Meter)
