"""Files kept by the hash of their content, in Django's storage, where any worker can fetch them."""

import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypedDict

from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage

from portal import discards
from portal.errors import InvalidArgumentError
from portal.files import Incoming
from portal.limits import MB


class Stored(TypedDict):
    digest: str
    size: int
    executable: bool


Manifest = Mapping[str, Stored]


class AtomicFileStorage(FileSystemStorage):
    """A file that exists is whole, even after a crash or when two processes store it at once."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: Any) -> str:
        draft = super()._save(f"{name}.{uuid.uuid4().hex}", content)  # type: ignore[misc]
        Path(self.path(draft)).replace(self.path(name))
        return name


def put(source: IO[bytes]) -> tuple[str, int]:
    """Store a stream, reading it once. Returns its digest and size."""
    digest = hashlib.sha256()
    with tempfile.SpooledTemporaryFile(8 * MB) as spool:
        while chunk := source.read(MB):
            digest.update(chunk)
            spool.write(chunk)
        size = spool.tell()
        discards.reprieve([name := name_of(digest.hexdigest())])
        if not default_storage.exists(name):
            default_storage.save(name, File(spool))
    return digest.hexdigest(), size


def open_blob(digest: str) -> IO[bytes]:
    return default_storage.open(name_of(digest))


@dataclass(frozen=True)
class _Blob:
    """Opens a file that is stored already."""

    digest: str

    def __call__(self) -> IO[bytes]:
        return open_blob(self.digest)


def store(files: Mapping[str, Incoming]) -> dict[str, Stored]:
    """Each file is read for its digest, and again if it is new, so none may change meanwhile.

    Those from `as_files` are not read at all.
    """
    manifest = {}
    for path, file in files.items():
        digest = file.open.digest if isinstance(file.open, _Blob) else file.digest()
        manifest[path] = Stored(digest=digest, size=file.size, executable=file.executable)
    named = {name_of(manifest[path]["digest"]): file for path, file in files.items()}
    discards.reprieve(named)
    for name, file in named.items():
        if not (isinstance(file.open, _Blob) or default_storage.exists(name)):
            with file.open() as source:
                default_storage.save(name, File(source))
    return manifest


def as_files(manifest: Manifest) -> dict[str, Incoming]:
    return {
        path: Incoming(path, stored["size"], stored["executable"], _Blob(stored["digest"]))
        for path, stored in manifest.items()
    }


def write_folder(manifest: Manifest, folder: Path) -> None:
    for path, stored in manifest.items():
        target = folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        with open_blob(stored["digest"]) as source, target.open("w+b") as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            if hashlib.file_digest(copy, "sha256").hexdigest() != stored["digest"]:
                raise InvalidArgumentError(
                    f"The stored copy of {path} is damaged. "
                    f"Replace {name_of(stored['digest'])} among the portal's files from a backup."
                )
        target.chmod(0o755 if stored["executable"] else 0o644)


def name_of(digest: str) -> str:
    return f"{digest[:2]}/{digest}"
