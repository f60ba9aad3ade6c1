from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.forms import AuthenticationForm


class LoginForm(AuthenticationForm):
    error_messages = {**AuthenticationForm.error_messages, "invalid_login": "Wrong user name or password."}

    def confirm_login_allowed(self, user: AbstractBaseUser) -> None:
        """Admit users who are not staff. The authentication backend has already refused inactive ones."""
