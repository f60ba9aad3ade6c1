"""Commands that look after this machine's installation."""

from dataclasses import asdict

import click

from portal import boot
from portal.cli.machine import only_portal
from portal.cli.output import answer, command, notice, table, wants_json
from portal.errors import InvalidArgumentError


@command()
@click.argument("checks", nargs=-1)
def doctor(checks: tuple[str, ...]) -> None:
    """Name what is wrong with this installation, by all checks or only by CHECKS. Repairs nothing."""
    boot.load_django()
    from portal.doctor import examine

    findings = examine(checks)
    documents = [asdict(finding) for finding in findings]
    text = table(["CHECK", "STATUS", "FOUND"], [list(document.values()) for document in documents])
    if problems := [finding.check for finding in findings if finding.status == "problem"]:
        if not wants_json():
            notice(text)
        raise InvalidArgumentError(f"These checks failed: {', '.join(problems)}.", findings=documents)
    answer(documents, text)


@command()
def rotate_key() -> None:
    """Encrypt every stored secret under a new key.

    A key in the home is replaced, while the portal is stopped. With SKERRY_ENCRYPTION_KEY set to NEW,OLD
    on every machine, the portal may keep running; remove OLD afterwards.
    """
    operator = boot.prepare()
    from portal.services import keys

    if keys.is_in_home():
        with only_portal():
            rotation = keys.replace_home_key(actor=operator)
        next_step = "The old key is gone. Make a new backup."
    else:
        rotation = keys.encrypt_again(actor=operator)
        next_step = "Now keep only the first key in SKERRY_ENCRYPTION_KEY, on every machine."
    if rotation.unreadable:
        notice(f"Under an unknown key, and to be entered again: {', '.join(rotation.unreadable)}.")
    answer(asdict(rotation), f"Secrets now under the new key: {rotation.rotated:,}. {next_step}")
