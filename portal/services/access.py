"""Who may do what, and the record of what they did."""

from django.db.models import QuerySet

from portal.errors import InvalidArgumentError, NotAllowedError
from portal.models import AuditEntry, Role, Team, User


def teams_where(user: User, role: Role) -> QuerySet[Team]:
    """The teams in which the user has at least this role."""
    if user.is_superuser:
        return Team.objects.all()
    enough = Role.values[Role.values.index(role) :]
    return Team.objects.filter(memberships__user=user, memberships__role__in=enough)


def has_role(user: User, team: Team, role: Role) -> bool:
    return user.is_superuser or teams_where(user, role).filter(pk=team.pk).exists()


def require_role(user: User, team: Team, role: Role) -> None:
    if not has_role(user, team, role):
        raise NotAllowedError(f"This needs the role {role} in the team {team}.")


def require_site_admin(user: User) -> None:
    if not user.is_superuser:
        raise NotAllowedError("Only a site administrator may do this.")


def choose_team(user: User, role: Role, name: str = "") -> Team:
    """The team of that name, or with no name the only one in which the user has the role."""
    teams = teams_where(user, role)
    if name:
        teams = teams.filter(name=name)
    elif user.is_superuser and user.memberships.exists():
        teams = teams.filter(memberships__user=user)
    match list(teams):
        case [team]:
            return team
        case []:
            raise NotAllowedError(
                f"This needs the role {role} in {f'the team {name}' if name else 'a team'}."
            )
        case several:
            raise InvalidArgumentError(f"Choose a team: {', '.join(team.name for team in several)}.")


def audit(actor: User, action: str, target: object, *, team: Team | None, detail: str = "") -> None:
    AuditEntry.objects.create(actor=actor, action=action, target=str(target), team=team, detail=detail)
