"""Sets up the throw-away portal of `skerry view`: one followed folder, and a guest who can only look."""

import secrets
from pathlib import Path

from django.urls import reverse
from django.utils.crypto import constant_time_compare

from portal.home import home, write_private
from portal.models import Role, User
from portal.services.access import choose_team
from runs.ingest import scanning, services
from runs.ingest.models import Feed

GUEST = "guest"
_KEY_FILE = "view.key"


def set_up(operator: User, folder: Path) -> tuple[Feed, User, str]:
    """The folder's feed, the guest, and a link that lets the guest in for as long as the view lasts."""
    team = choose_team(operator, Role.OWNER)
    guest = User.objects.create_user(GUEST)
    team.memberships.create(user=guest, role=Role.VIEWER)
    feed = services.add_root(actor=operator, team=team, path=str(folder))
    scanning.search(feed)
    key = secrets.token_urlsafe(24)
    write_private(home() / _KEY_FILE, key)
    return feed, guest, f"{reverse('view')}?key={key}"


def guest_with(key: str) -> User | None:
    kept = home() / _KEY_FILE
    if kept.exists() and constant_time_compare(key, kept.read_text()):
        return User.objects.get(username=GUEST)
    return None
