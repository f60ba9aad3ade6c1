from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin as StockUserAdmin
from django.contrib.auth.models import Group
from django.http import HttpRequest
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from portal.models import AuditEntry, Connection, Role, Team, User
from portal.pages.lists import AdminList, PageAsList, ScopedList, TeamFilter
from portal.pages.teams import audit_trail
from portal.services import access, connections

admin.site.unregister(Group)


@admin.register(Team)
class TeamList(ScopedList):
    list_display = ["link"]
    new_url_name, new_label = "team-new", "New team"
    when_empty = "You are in no team yet. Ask an owner of one for an invitation."

    def may_create(self, user: User) -> bool:
        return user.is_superuser


@admin.register(Connection)
class ConnectionList(ScopedList):
    list_display = ["link", "kind", "address", "approved", "has_key", "team"]
    list_filter = [TeamFilter]
    new_url_name, new_label = "connection-new", "New connection"
    when_empty = "A connection is the address and key of a model server or a cloud, shared by a team."
    creator_role = Role.OWNER

    @admin.display(boolean=True)
    def approved(self, connection: Connection) -> bool:
        return connections.is_approved(connection)

    @admin.display(boolean=True)
    def has_key(self, connection: Connection) -> bool:
        return bool(connection.encrypted_key)


@admin.register(AuditEntry)
class AuditList(PageAsList):
    view = staticmethod(audit_trail)


@admin.register(User)
class UserAdmin(StockUserAdmin[User], AdminList):  # type: ignore[misc]
    """Django's own pages for users. Only site administrators hold the permissions for them."""

    form = UserChangeForm
    add_form = UserCreationForm
    change_password_form = AdminPasswordChangeForm
    fieldsets = [(None, {"fields": ["username", "password", "email", "is_active", "is_superuser"]})]
    list_display = ["username", "email", "is_active", "is_superuser", "last_login"]
    list_filter = ["is_active", "is_superuser"]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "is_superuser":
            kwargs |= {"label": "Site administrator", "help_text": "Owns every team, and approves addresses."}
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # their runs and audit entries name them: deactivate instead

    def log_addition(self, request: Any, obj: User, message: Any) -> Any:
        access.audit(request.user, "user.create", obj, team=None)

    def log_change(self, request: Any, obj: User, message: Any) -> Any:
        fields = [field for change in message for field in change["changed"]["fields"]]
        access.audit(request.user, "user.update", obj, team=None, detail=", ".join(fields))
