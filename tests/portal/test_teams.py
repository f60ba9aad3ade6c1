import pytest

from portal.errors import InvalidArgumentError, NotAllowedError
from portal.models import AuditEntry, Role
from portal.services import teams
from portal.services.access import choose_team


def test_an_owner_adds_promotes_and_removes_someone(team, owner, outsider):
    for role in (Role.VIEWER, Role.MEMBER):
        teams.set_role(actor=owner, team=team, username="outsider", role=role)
        assert team.memberships.get(user=outsider).role == role

    teams.set_role(actor=owner, team=team, username="outsider", role=None)

    assert not team.memberships.filter(user=outsider).exists()
    assert AuditEntry.visible_to(owner).count() == 3
    assert not AuditEntry.visible_to(outsider).exists()


def test_a_member_cannot_promote_themselves(team, owner, member):
    with pytest.raises(NotAllowedError):
        teams.set_role(actor=member, team=team, username="member", role=Role.OWNER)


@pytest.mark.parametrize("role", [Role.MEMBER, None])
def test_the_last_owner_cannot_step_down(team, owner, role):
    with pytest.raises(InvalidArgumentError, match="needs an owner"):
        teams.set_role(actor=owner, team=team, username="owner", role=role)

    assert team.memberships.get().role == Role.OWNER


def test_the_api_removes_nobody_for_a_forgotten_role(client, team, owner, member):
    client.force_login(owner)

    response = client.post(f"/api/v1/teams/{team.pk}/members/", {"username": "member"})

    assert response.status_code == 400
    assert team.memberships.filter(user=member).exists()


def test_someone_in_two_teams_must_say_which(team, member, outsider):
    assert choose_team(member, Role.MEMBER) == team
    outsider.memberships.get().team.memberships.create(user=member, role=Role.MEMBER)

    with pytest.raises(InvalidArgumentError, match="Optimisers, Others"):
        choose_team(member, Role.MEMBER)
    assert choose_team(member, Role.MEMBER, "Others").name == "Others"
