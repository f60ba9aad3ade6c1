from django.urls import path

from portal.pages import accounts, connections, invitations, teams

urlpatterns = [
    path("sign-in/<int:user_id>/<str:token>/", accounts.sign_in, name="sign-in"),
    path("password_change/", accounts.password, name="password"),  # takes the place of the admin's own
    path("tokens/", accounts.tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", accounts.revoke_token, name="token-revoke"),
    path("teams/new/", teams.new_team, name="team-new"),
    path("teams/<int:pk>/", teams.team, name="team"),
    path("teams/<int:pk>/invite/", invitations.invite, name="team-invite"),
    path("teams/<int:pk>/invitations/<int:invitation_id>/revoke/", invitations.revoke, name="team-uninvite"),
    path("join/<slug:secret>/", invitations.join, name="join"),
    path("connections/new/", connections.new_connection, name="connection-new"),
    path("connections/<int:pk>/", connections.connection, name="connection"),
    path("connections/<int:pk>/test/", connections.try_connection, name="connection-test"),
    path("connections/<int:pk>/delete/", connections.delete_connection, name="connection-delete"),
    path("addresses/", connections.addresses, name="addresses"),
    path("addresses/<int:pk>/withdraw/", connections.withdraw_address, name="address-withdraw"),
]
