"""What a launch or an action would cost and change, and the yes that it needs first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.utils.crypto import salted_hmac

from portal.errors import InvalidArgumentError
from portal.text import labelled


@dataclass(frozen=True)
class Preview:
    """Made outside any transaction, so it may ask a remote service. Making it changes nothing."""

    question: str = ""
    """Set where a yes is needed. It names the cost, so a new price needs a new yes."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    findings: Mapping[str, Any] = field(default_factory=dict)
    """Added to the form's values for the step that records what is wanted. Never shown."""

    def as_document(self) -> dict[str, Any]:
        return {**self.facts, "warnings": list(self.warnings)}

    def rows(self) -> list[tuple[str, str]]:
        return labelled(self.facts)

    def require_yes(self, values: Mapping[str, Any], confirmed: bool | str) -> None:
        """True agrees to whatever the preview says. A seal agrees only to the one that it came with."""
        seal = salted_hmac("preview", repr([self.question, sorted(values.items())]), algorithm="sha256")
        if self.question and confirmed not in (True, seal.hexdigest()):
            raise UnconfirmedError(self, seal.hexdigest())


class UnconfirmedError(InvalidArgumentError):
    def __init__(self, preview: Preview, seal: str) -> None:
        super().__init__(
            f"{preview.question} Confirm to go ahead.",
            question=preview.question,
            preview=preview.as_document(),
            seal=seal,
        )
        self.preview, self.seal = preview, seal


class ConfirmForm(forms.Form):
    confirm = forms.JSONField(
        required=False,
        help_text="true, or the `seal` of the refusal that asked, to agree to just that preview.",
    )
    dry_run = forms.BooleanField(required=False, help_text="Answer with the preview, and change nothing.")

    @classmethod
    def take_from(cls, data: dict[str, Any]) -> tuple[bool | str, bool]:
        """Remove both fields from a request's body, and return their values."""
        confirm, dry_run = (data.pop(name, False) for name in cls.base_fields)
        is_yes = str(confirm).lower() in {"true", "1"}
        return is_yes or str(confirm), bool(cls.base_fields["dry_run"].clean(dry_run))
