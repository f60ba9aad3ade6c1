from portal.services import invitations
from tests.access import PRIVATE


def add(world):
    invitation, _ = invitations.invite(actor=world.owner, team=world.team, role="viewer", label=PRIVATE)
    world.address("join", secret="not-a-secret")
    world.address("team-uninvite|api-team-revoke", pk=world.team.pk, invitation_id=invitation.pk)
    world.write("team-invite", role="member")
    world.write("api-team-invitations", role="member")
    world.write("team-uninvite")
    world.write("api-team-revoke", "delete")
