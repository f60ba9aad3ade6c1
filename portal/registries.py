"""What plugins can add to the portal itself."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from portal.models import Connection, User
from portal.plugins import Registry
from portal.trees import Limits


@dataclass(frozen=True)
class ConnectionKind:
    label: str
    test: Callable[[Connection], str]
    """Tries the address and key. Returns what it found, or raises a SkerryError."""
    vendor_address: str = ""
    """The one address that needs no approval."""


@dataclass(frozen=True)
class MenuItem:
    title: str
    icon: str
    url_name: str
    position: int
    section: str = ""
    site_admins_only: bool = False


@dataclass(frozen=True)
class Sweep:
    """Finds wanted work that no worker holds. Runs every few seconds, so it must be quick."""

    run: Callable[[], None]


@dataclass(frozen=True)
class Demo:
    """What `skerry serve --demo` launches. Does nothing where it has been launched before."""

    launch: Callable[[User], None]


@dataclass(frozen=True)
class FileUsers:
    """Rows that name files in Django's storage. A discarded file that none of them names is freed."""

    among: Callable[[set[str]], Iterable[str]]
    """Given names in storage, returns at least those of them that are in use."""


file_users = Registry("user of files", FileUsers)
connection_kinds = Registry("kind of connection", ConnectionKind)
menu = Registry("menu item", MenuItem)
sweeps = Registry("sweep", Sweep)
demos = Registry("demo", Demo)
large_uploads = Registry("limit on uploads to a view", Limits)
"""By the view's name. Any other takes no more than an experiment's folder."""
