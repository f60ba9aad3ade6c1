"""The folder that holds one installation's state. Free of Django: the command line reads it too."""

import base64
import os
import secrets
import tempfile
from pathlib import Path

import platformdirs


def home() -> Path:
    folder = Path(os.environ.get("SKERRY_HOME") or platformdirs.user_data_dir("skerry")).expanduser()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder.resolve()


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, with a copy that only its owner can read."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "w") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)
    Path(draft).replace(path)


def secret(name: str, size: int = 32) -> str:
    """A random key, made once and kept in the home folder."""
    path = home() / name
    if not path.exists():
        from filelock import FileLock  # slow to load, and most commands make no key

        with FileLock(home() / "secrets.lock"):
            if not path.exists():
                path.parent.chmod(0o700)  # the database beside it holds sessions
                write_private(path, base64.urlsafe_b64encode(secrets.token_bytes(size)).decode())
    return path.read_text().strip()
