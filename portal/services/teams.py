from django.db import transaction

from portal.errors import InvalidArgumentError
from portal.models import Membership, Role, Team, User
from portal.services.access import audit, require_role, require_site_admin


@transaction.atomic
def create_team(*, actor: User, name: str) -> Team:
    require_site_admin(actor)
    team, created = Team.objects.get_or_create(name=name)
    if not created:
        raise InvalidArgumentError(f"There is already a team named {name!r}.")
    Membership.objects.create(team=team, user=actor, role=Role.OWNER)
    audit(actor, "team.create", team, team=team)
    return team


@transaction.atomic
def set_role(*, actor: User, team: Team, username: str, role: Role | None) -> None:
    """Add a user, change their role, or with None remove them."""
    require_role(actor, team, Role.OWNER)
    Team.objects.select_for_update().get(pk=team.pk)  # or two owners could each remove the other
    user = User.objects.filter(username=username).first()
    if user is None:
        raise InvalidArgumentError(f"There is no user {username!r}. A site administrator can add them.")
    if role is None:
        team.memberships.filter(user=user).delete()
    else:
        team.memberships.update_or_create(user=user, defaults={"role": role})
    if not team.memberships.filter(role=Role.OWNER).exists():
        raise InvalidArgumentError("A team needs an owner. Make someone else an owner first.")
    audit(actor, "team.set_role" if role else "team.remove", user, team=team, detail=role or "")
