"""Reading a zip or tar as a tree, whoever made it, and writing a tar."""

import gzip
import io
import os
import stat
import struct
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any, cast

from portal.errors import InvalidArgumentError
from portal.files import MAX_PATH_BYTES, Incoming, printable
from portal.limits import MB
from portal.trees import SPECIAL, Limits, Node, build, incoming, refusal

_MOST_SHARED_FIELDS, _MOST_HOLES = 100, 100_000
_COUNT_AHEAD_AT = 10_000  # members. Counting takes a pass of its own, which most archives can do without
_IMPOSSIBLE = "a header has an impossible size"
_EXTENSIONS = b"xXgLK"  # the types of header that only describe a member to come
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, struct.error),
    *(EOFError, ValueError, IndexError, OverflowError, NotImplementedError, RecursionError),
)


@contextmanager
def archive_tree(file: IO[bytes], limits: Limits) -> Iterator[Node]:
    """A zip, tar or tar.gz. Its files can be read until the block ends, at the same cost in any order."""
    packed_bytes = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    check_count = partial(limits.check_entries, packed_bytes=packed_bytes)
    with ExitStack() as stack:
        with _reading("The archive"):
            if head[257:262] == b"ustar" or head == bytes(tarfile.BLOCKSIZE):
                entries = _tar_entries(file, check_count)
            elif head.startswith(b"PK"):
                _check_zip_list(file, limits, packed_bytes)
                entries = _zip_entries(stack.enter_context(zipfile.ZipFile(file)))
            elif head.startswith(b"\x1f\x8b"):
                check = partial(limits.check_unpacked, packed_bytes=packed_bytes)
                spool = stack.enter_context(tempfile.TemporaryFile())
                entries = _tar_entries(cast(IO[bytes], _Gunzipped(file, spool, check)), check_count)
            else:
                raise InvalidArgumentError("The file is not a zip, tar or tar.gz archive.")
            root = build(entries, limits, packed_bytes)
        yield root


def write_tar(files: Iterable[Incoming], target: IO[bytes]) -> None:
    """Uncompressed, since compressing is slower than loopback or a local network."""
    with tarfile.TarFile(fileobj=target, mode="w", encoding="utf-8", copybufsize=MB) as tar:
        for file in files:
            member = tarfile.TarInfo(file.path)
            member.size, member.mode = file.size, 0o755 if file.executable else 0o644
            with file.open() as content:
                tar.addfile(member, content)
                if content.read(1):
                    raise refusal(file.path, "changed while it was being read")


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InvalidArgumentError(f"{what} is damaged or cut short ({printable(str(error))}).") from None


def _check_zip_list(file: IO[bytes], limits: Limits, packed_bytes: int) -> None:
    """zipfile reads the whole list of files on opening, whatever number the archive says that it has."""
    if end := zipfile._EndRecData(file):  # type: ignore[attr-defined]
        stated, list_bytes = end[zipfile._ECD_ENTRIES_TOTAL], end[zipfile._ECD_SIZE]  # type: ignore[attr-defined]
        limits.check_entries(max(stated, list_bytes // 200), packed_bytes - list_bytes)


def _zip_entries(archive: zipfile.ZipFile) -> Iterator[tuple[str, Node]]:
    for member in archive.infolist():
        name, mode = _zip_name(member), member.external_attr >> 16
        opener = partial(_Member.open, name, partial(archive.open, member))
        is_folder = name.endswith(("/", "\\")) or stat.S_ISDIR(mode)
        # zipfile overlooks these. A comment of the wrong length swallows the entries after it.
        if member.header_offset < 0 or b"PK\x01\x02" in member.comment or (is_folder and member.file_size):
            raise zipfile.BadZipFile("its list of files is inconsistent")
        if is_folder:
            yield name, Node()
        elif member.flag_bits & 1:
            raise refusal(name, "is encrypted. Make the zip again without a password")
        elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile lacks Deflate64, and unpacks bzip2 and LZMA with no bound on memory.
            raise refusal(name, "is not compressed with Deflate. Make a standard zip or a tar.gz")
        elif stat.S_ISLNK(mode):
            with opener() as target:
                yield name, Node(link=target.read(MAX_PATH_BYTES).decode(errors="surrogateescape"))
        elif stat.S_IFMT(mode) in (0, stat.S_IFREG):
            written = time.mktime((*member.date_time, 0, 0, -1))  # a zip names no time zone
            yield name, Node(file=incoming(name, member.file_size, mode, opener, written))
        else:
            yield name, Node(problem=SPECIAL)


def _zip_name(member: zipfile.ZipInfo) -> str:
    """Bytes of unknown meaning become surrogates, which safe_path refuses if the name is ever needed."""
    if member.flag_bits & 0x800:
        return member.orig_filename
    raw, extra = member.orig_filename.encode("cp437"), io.BytesIO(member.extra)
    while len(header := extra.read(4)) == 4:
        kind, length = struct.unpack("<HH", header)
        data = extra.read(length)
        if kind == 0x7075 and data[:5] == struct.pack("<BL", 1, zlib.crc32(raw)):  # Info-ZIP Unicode Path
            return data[5:].decode(errors="surrogateescape") or member.orig_filename
    # macOS and Linux write UTF-8 without saying so. Windows writes a code page, which may pass for UTF-8.
    return raw.decode("utf-8" if member.create_system in (3, 19) else "ascii", "surrogateescape")


class _Headers:
    """Bounds what tarfile reads for one member. It holds all of that in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.seek, self.tell, self.spent = file, file.seek, file.tell, 0

    def read(self, size: int) -> bytes:
        self.spent += size
        if size < 0 or self.spent > MB + 4 * tarfile.BLOCKSIZE:
            raise tarfile.ReadError(_IMPOSSIBLE)
        return self.file.read(size)


def _bounded_members(tar: tarfile.TarFile, headers: _Headers) -> Iterator[tarfile.TarInfo]:
    holes = 0
    while tar.offset and (member := tar.next()):  # an empty tar stays at 0
        tar.members.clear()  # type: ignore[attr-defined]  # or it keeps every one
        holes += len(member.sparse or ())
        is_long = len(member.linkname) > 4 * MAX_PATH_BYTES
        if member.size < 0 or is_long or holes > _MOST_HOLES or len(tar.pax_headers) > _MOST_SHARED_FIELDS:
            raise tarfile.ReadError(_IMPOSSIBLE)
        headers.spent = 0
        yield member
    tar.fileobj = headers.file


def _count_ahead(file: IO[bytes], offset: int, count: int, check: Callable[[int], None]) -> None:
    """A tar has no list of its files. This checks their number from the headers alone, and keeps nothing.

    It may count too few: it stops at whatever only tarfile can judge.
    """
    file.seek(offset)
    while (header := file.read(tarfile.BLOCKSIZE))[257:262] == b"ustar":
        try:
            size = int(header[124:136].strip(b"\0"), 8)
        except ValueError:
            break
        if header[156:157] not in _EXTENSIONS:
            count += 1
            if count % 1000 == 0:
                check(count)
            if size > 0:
                file.seek(size + -size % tarfile.BLOCKSIZE, os.SEEK_CUR)
        elif not 0 <= size <= MB or b" size=" in file.read(size + -size % tarfile.BLOCKSIZE):
            break
    check(count)


@dataclass(frozen=True, slots=True)
class _TarContent:
    """Opens a member. There may be millions, so it keeps only what that takes."""

    tar: tarfile.TarFile
    name: str
    offset: int
    size: int
    sparse: Any

    def __call__(self) -> IO[bytes]:
        member = tarfile.TarInfo(self.name)
        member.offset_data, member.size, member.sparse = self.offset, self.size, self.sparse
        return _Member.open(self.name, lambda: cast(IO[bytes], self.tar.extractfile(member)))


def _tar_entries(file: IO[bytes], check_count: Callable[[int], None]) -> Iterator[tuple[str, Node]]:
    headers = _Headers(file)
    tar = tarfile.TarFile(fileobj=cast(IO[bytes], headers), encoding="utf-8")
    earlier: dict[str, Node] = {}
    for count, member in enumerate(_bounded_members(tar, headers), 1):
        if count == _COUNT_AHEAD_AT:
            _count_ahead(file, tar.offset, count, check_count)
        if member.isreg():
            opener = _TarContent(tar, member.name, member.offset_data, member.size, member.sparse)
            node = Node(file=incoming(member.name, member.size, member.mode, opener, member.mtime))
        elif member.islnk():
            missing = Node(
                problem=f"is a link to '{printable(member.linkname)}', which is outside the folder"
            )
            node = replace(earlier.get(os.path.normpath(member.linkname), missing))
        elif member.issym():
            node = Node(link=member.linkname)
        else:
            node = Node() if member.isdir() else Node(problem=SPECIAL)
        earlier[os.path.normpath(member.name)] = node
        yield member.name, node
    # tarfile takes a bad or missing header for the end, and gzip checks its sum only at the very end.
    file.seek(tar.offset)
    if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("a header is unreadable")
    while file.read(MB):
        pass


class _Gunzipped:
    """Unpacks into a temporary file as far as is read, because gzip starts again on each backward seek."""

    def __init__(self, packed: IO[bytes], spool: IO[bytes], check: Callable[[int], None]) -> None:
        self.source, self.spool, self.check = gzip.GzipFile(fileobj=packed, mode="rb"), spool, check
        self.seek, self.tell, self.seekable = spool.seek, spool.tell, spool.seekable
        self.unpacked = 0

    def read(self, size: int) -> bytes:
        start = self.tell()
        if start + size > self.unpacked:
            self.check(start + size)
            self.seek(self.unpacked)
            while self.unpacked < start + size and (chunk := self.source.read(MB)):
                self.unpacked += self.spool.write(chunk)
            self.seek(start)
        return self.spool.read(size)


class _Member(io.RawIOBase):
    """Reports damage that shows only when a file is read, such as a wrong checksum, by the file's name."""

    def __init__(self, name: str, opener: Callable[[], IO[bytes]]) -> None:
        self.reading = partial(_reading, f"'{printable(name)}' in the archive")
        with self.reading():
            self.source = opener()

    @classmethod
    def open(cls, name: str, opener: Callable[[], IO[bytes]]) -> IO[bytes]:
        return io.BufferedReader(cls(name, opener))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self.reading():
            return self.source.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with self.reading():
            data = self.source.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
