from portal.previews import UnconfirmedError
from portal.services import invitations
from runs.models import Run
from runs.upkeep.services import delete_runs
from tests.access import PRIVATE
from tests.factories import add_candidates


def add(world):
    invitation, _ = invitations.invite(actor=world.owner, team=world.team, role="viewer", label=PRIVATE)
    world.address("join", secret="not-a-secret")
    world.address("team-uninvite|api-team-revoke", pk=world.team.pk, invitation_id=invitation.pk)
    world.write("team-invite", role="member")
    world.write("api-team-invitations", role="member")
    world.write("team-uninvite")
    world.write("api-team-revoke", "delete")

    ended = Run.objects.create(team=world.team, name=PRIVATE, backend="gone", state="completed", note=PRIVATE)
    add_candidates(ended, [1.0, 2.0], text=PRIVATE)
    world.address("candidate-(note|star)|run-(note|star)|api-run-detail", pk=ended.pk, number=1)
    world.address("runs-delete", {"runs": ended.pk})
    for name in ("run-note", "run-star", "candidate-note", "candidate-star"):
        world.write(name, starred="true")
    world.write("runs-ticked", runs=ended.pk, do="archive")
    world.write("runs-delete", confirm=seal_for(ended))
    world.write("api-run-detail", "patch", archived=True)
    world.write("api-run-detail", "delete", confirm=True)
    world.write("api-run-candidate", "patch", note="new")


def seal_for(run):
    try:
        delete_runs(actor=run.team.memberships.filter(role="owner").first().user, runs=[run], confirmed=False)
    except UnconfirmedError as error:
        return error.seal
