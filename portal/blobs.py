"""Files kept by the hash of their content, in Django's storage, where any worker can fetch them."""

import hashlib
import shutil
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypedDict

from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage

from portal import discards
from portal.errors import InvalidArgumentError
from portal.files import Incoming
from portal.limits import MB

TRANSFERS_AT_ONCE = 8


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


class LostError(InvalidArgumentError):
    """`lost` tells a client that left files out of an upload to send them all."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"The stored copy of {path} is missing. To restore it, upload its folder again.", lost=True
        )


@dataclass(frozen=True)
class _Blob:
    """Opens a file that is stored already."""

    path: str
    digest: str

    def __call__(self) -> IO[bytes]:
        try:
            return open_blob(self.digest)
        except FileNotFoundError:
            raise LostError(self.path) from None


def store(files: Mapping[str, Incoming]) -> dict[str, Stored]:
    """Each file is read for its digest, and again if the storage lacks it, so none may change meanwhile.

    Those from `as_files` are only looked for.
    """
    manifest, named = {}, dict[str, Incoming]()
    for path, file in files.items():
        digest = file.open.digest if isinstance(file.open, _Blob) else file.digest()
        manifest[path] = Stored(digest=digest, size=file.size, executable=file.executable)
        if name_of(digest) not in named or not isinstance(file.open, _Blob):
            named[name_of(digest)] = file
    discards.reprieve(named)
    reading = threading.Lock()  # an archive's files share one stream

    def save(name: str) -> None:
        if default_storage.exists(name):
            return
        if _is_on_disk():
            with named[name].open() as source:
                default_storage.save(name, File(source))
            return
        with tempfile.SpooledTemporaryFile(8 * MB) as spool:
            with reading, named[name].open() as source:
                shutil.copyfileobj(source, spool, MB)
            default_storage.save(name, File(spool))

    _transfer_each(save, named)
    return manifest


def as_files(manifest: Manifest) -> dict[str, Incoming]:
    return {
        path: Incoming(path, stored["size"], stored["executable"], _Blob(path, stored["digest"]))
        for path, stored in manifest.items()
    }


def write_folder(manifest: Manifest, folder: Path) -> None:
    def write(path: str) -> None:
        stored, target = manifest[path], folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        with _Blob(path, stored["digest"])() as source, target.open("w+b") as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            if hashlib.file_digest(copy, "sha256").hexdigest() != stored["digest"]:
                raise InvalidArgumentError(
                    f"The stored copy of {path} is damaged. "
                    f"Replace {name_of(stored['digest'])} among the portal's files from a backup."
                )
        target.chmod(0o755 if stored["executable"] else 0o644)

    _transfer_each(write, manifest)


def _is_on_disk() -> bool:
    return isinstance(default_storage, FileSystemStorage)


def _transfer_each(transfer: Callable[[str], None], names: Iterable[str]) -> None:
    """A bucket's time goes in round trips, which can overlap. The first failure drops what has not begun."""
    with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as pool:
        list((map if _is_on_disk() else pool.map)(transfer, names))


def name_of(digest: str) -> str:
    return f"{digest[:2]}/{digest}"
