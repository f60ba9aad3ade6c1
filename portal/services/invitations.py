"""Links that let one person into a team. Only the hash of a link's secret is kept."""

import secrets
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from portal.errors import InvalidArgumentError
from portal.models import Invitation, Role, Team, User
from portal.services.access import audit, has_role, require_role
from portal.services.accounts import digest_of

DAYS = 7
DEAD_LINK = "This invitation has been used or revoked, or has expired. Ask an owner of the team for another."


def pending(team: Team) -> QuerySet[Invitation]:
    return team.invitations.filter(expires_at__gt=timezone.now()).select_related("created_by")


@transaction.atomic
def invite(
    *, actor: User, team: Team, role: Role, label: str = "", days: int | None = None
) -> tuple[Invitation, str]:
    """The invitation and the path of its link, which is not kept."""
    require_role(actor, team, Role.OWNER)
    now, secret = timezone.now(), secrets.token_urlsafe(32)
    team.invitations.filter(expires_at__lte=now).delete()
    invitation = team.invitations.create(
        role=role,
        label=label,
        digest=digest_of(secret),
        created_by=actor,
        expires_at=now + timedelta(days or DAYS),
    )
    audit(actor, "team.invite", invitation, team=team, detail=role)
    return invitation, reverse("join", args=[secret])


@transaction.atomic
def revoke(*, actor: User, team: Team, invitation_id: int) -> None:
    require_role(actor, team, Role.OWNER)
    if not (invitation := team.invitations.filter(pk=invitation_id).first()):
        raise InvalidArgumentError(f"{team} has no open invitation {invitation_id}.")
    audit(actor, "team.revoke_invitation", invitation, team=team)
    invitation.delete()


def usable(secret: str) -> Invitation:
    """A link is worth no more than its maker: it dies when they stop being an owner."""
    found = Invitation.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now()).first()
    if not (found and found.created_by.is_active and has_role(found.created_by, found.team, Role.OWNER)):
        raise InvalidArgumentError(DEAD_LINK)
    return found


@transaction.atomic
def accept(*, user: User, secret: str) -> Team:
    """An unsaved user is created. A link never lowers a role, and is not used up by one who gains nothing."""
    invitation = usable(secret)
    team, role = invitation.team, Role(invitation.role)
    if user.pk is None:
        try:
            user.save()
        except IntegrityError:
            raise InvalidArgumentError("That user name has just been taken. Choose another.") from None
        audit(user, "user.create", user, team=None)
    elif team.memberships.filter(user=user, role__in=Role.values[Role.values.index(role) :]).exists():
        raise InvalidArgumentError(f"You are in {team} already. The link still works for someone else.")
    if not Invitation.objects.filter(pk=invitation.pk).delete()[0]:  # of two at once, only one deletes it
        raise InvalidArgumentError(DEAD_LINK)
    team.memberships.update_or_create(user=user, defaults={"role": role})
    audit(user, "team.join", user, team=team, detail=f"{role}, by {invitation} from {invitation.created_by}")
    return team
