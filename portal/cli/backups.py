"""`skerry backup` and `skerry restore`, which act on this machine's installation."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from portal import boot
from portal.cli.machine import only_portal
from portal.cli.output import answer, command, confirm, notice
from portal.errors import InvalidArgumentError, NetworkError

if TYPE_CHECKING:
    from portal.backups.contents import Manifest


@command()
@click.argument("file", type=click.Path(path_type=Path))
def backup(file: Path) -> None:
    """Write the database, the files and the encryption key to a new zip FILE. The portal may be running."""
    with _installation("No backup was made"):
        from portal.backups import saving

        manifest, warnings = saving.save(file)
    for warning in warnings:
        notice(warning)
    answer(
        _facts(file, manifest) | {"warnings": warnings},
        f"Saved {manifest.rows:,} rows and {manifest.files:,} files to {file}.\n"
        "It opens every stored key, so guard it like them.",
    )


@command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--yes", is_flag=True, help="Replace the installation that is here, without asking.")
def restore(file: Path, yes: bool) -> None:
    """Make this installation what the backup FILE holds, on SQLite or PostgreSQL. Stop the portal first."""
    with only_portal():
        with _installation("The database is as it was"):
            from django.db import connection

            from portal import doctor
            from portal.backups import restoring

            with restoring.opened(file) as saved:
                made = f"{saved.manifest.made_at:%Y-%m-%d %H:%M} UTC"
                if restoring.is_occupied():
                    where = connection.settings_dict["NAME"]
                    confirm(f"Replace everything in the database {where} with the backup of {made}?", yes=yes)
                saved.restore()
        boot.prepare()
        doctor.leave_landmark()
    answer(
        _facts(file, saved.manifest),
        f"Restored {saved.manifest.rows:,} rows and {saved.manifest.files:,} files, as they were on {made}.\n"
        "Runs that were under way carry on at the next `skerry serve`, so first stop the old portal.",
    )


@contextmanager
def _installation(on_failure: str) -> Iterator[None]:
    os.umask(0o077)
    boot.load_django()
    from django.db import DatabaseError, OperationalError

    from portal.leases import LeaseLostError

    try:
        yield
    except OperationalError as error:
        raise NetworkError(f"{on_failure}: {error}") from error
    except DatabaseError as error:
        raise InvalidArgumentError(f"{on_failure}: {error}") from error
    except LeaseLostError as error:
        raise NetworkError(f"{on_failure}: the command lost touch with the database for a while.") from error


def _facts(file: Path, manifest: "Manifest") -> dict[str, Any]:
    return {
        "path": str(file.resolve()),
        "made_at": manifest.made_at.isoformat(),
        "release": manifest.release,
        "rows": manifest.rows,
        "files": manifest.files,
    }
