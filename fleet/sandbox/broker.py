"""Decide the system calls that Landlock cannot: the seccomp filter passes them here. Linux only.

A caller can rewrite its memory after a check, so a call that names a path is carried out here, on
the very file that was checked. See seccomp_unotify(2).
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import resource
import socket
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyseccomp

from fleet.sandbox import linux
from fleet.sandbox.confinement import CHMOD_CALLS, LINK_CALLS, SIGNAL_CALLS, TUNING_CALLS
from fleet.sandbox.plan import Plan
from fleet.sandbox.skerry_candidate import RLIMIT_LOCKS, SCRATCH_PREFIX

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_CONTINUE, _REPLACE, _AT_FDCWD, _PATH_MAX = 1, 1, -100, 4096
_NAMES = {
    pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name): name
    for name in (*CHMOD_CALLS, *LINK_CALLS, *SIGNAL_CALLS, *TUNING_CALLS, "connect", "utimensat")
}


@dataclass(frozen=True)
class Call:
    id: int
    thread: int
    name: str
    args: list[int]

    def integer(self, position: int) -> int:
        return ctypes.c_int(self.args[position]).value

    def memory(self, position: int, size: int) -> bytes:
        with Path(f"/proc/{self.thread}/mem").open("rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, self.args[position])

    def resolve(self, path: bytes, folder: int = _AT_FDCWD) -> Path:
        """The caller's path, as the supervisor must spell it."""
        own = Path(f"/proc/{self.thread}")
        name = os.fsdecode(path.partition(b"\0")[0])
        return own / ("cwd" if folder == _AT_FDCWD else f"fd/{folder}") / name.replace("/proc/self", str(own))


class Broker:
    def __init__(self, listener: int, plan: Plan) -> None:
        self.listener = listener
        self.saw_hard_link = False
        self._network = plan.network
        scratch = ["/tmp", "/dev/shm"] if plan.namespaces else ["tmp"]
        # The mount matters: through /proc, the supervisor can still reach the machine's own /tmp.
        self._folders = set()
        for name in ("work", "candidate", *scratch):
            with _pinned(Path(plan.root, name)) as (pin, mount):
                self._folders.add((pin.readlink(), mount))

    def answer(self) -> None:
        notification = bytearray(_NOTIFICATION.size)
        with contextlib.suppress(FileNotFoundError, InterruptedError):  # the caller has died meanwhile
            fcntl.ioctl(self.listener, _RECEIVE, notification)
            identifier, thread, _, number, _, _, *args = _NOTIFICATION.unpack(notification)
            error = flags = 0
            try:
                flags = self._decide(Call(identifier, thread, _NAMES[number], args))
            except OSError as refusal:
                error = refusal.errno or errno.EPERM
            except (psutil.Error, ValueError, OverflowError):
                error = errno.ESRCH
            fcntl.ioctl(self.listener, _SEND, struct.pack("=QqiI", identifier, 0, -error, flags))

    def _decide(self, call: Call) -> int:
        """Raise to refuse; return _CONTINUE to let the kernel go on, or 0 if it is done."""
        if call.name in CHMOD_CALLS:
            return self._chmod(call)
        if call.name == "connect":
            return self._connect(call)
        if call.name == "utimensat":
            return self._touch(call)
        if call.name in LINK_CALLS:
            self.saw_hard_link = True
        elif not (call.name == "kill" and call.integer(1) == 0):
            target = call.integer(0) or os.getpgid(call.thread)
            if target == -1 or not _descends(abs(target), _process_of(call.thread)):
                raise PermissionError
        return _CONTINUE

    def _chmod(self, call: Call) -> int:
        if call.name == "chmod":
            path, mode = call.resolve(call.memory(0, _PATH_MAX)), call.args[1]
        elif call.name == "fchmod":
            path, mode = call.resolve(b"", call.integer(0)), call.args[1]
        else:
            path, mode = call.resolve(call.memory(1, _PATH_MAX), call.integer(0)), call.args[2]
        with self._own_file(call, path) as file:
            file.chmod(mode & 0o777)
        return 0

    def _touch(self, call: Call) -> int:
        """A chosen time is not set, as it could hide a write. Path.touch needs the error for no file."""
        has_path, has_times, has_flags = call.args[1], call.args[2], call.integer(3)
        if not has_times and not has_flags:
            name = call.memory(1, _PATH_MAX) if has_path else b""
            with self._own_file(call, call.resolve(name, call.integer(0))) as file:
                os.utime(file)
        return 0

    def _connect(self, call: Call) -> int:
        address = call.memory(1, min(call.args[2], 128))
        if int.from_bytes(address[:2], sys.byteorder) != socket.AF_UNIX and self._network:
            return _CONTINUE
        if address[2:3] in (b"", b"\0"):  # an abstract name, which anyone may own
            raise PermissionError
        flags = int(_field(f"/proc/{call.thread}/fdinfo/{call.integer(0)}", "flags"), 8)
        with self._own_file(call, call.resolve(address[2:])) as file, socket.socket(socket.AF_UNIX) as made:
            made.settimeout(0)
            try:
                made.connect(str(file))
            except BlockingIOError:  # a full backlog: wait briefly, as the limits go unwatched meanwhile
                made.setblocking(True)
                made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 1, 0))
                made.connect(str(file))
                made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 0))
            made.setblocking(not flags & os.O_NONBLOCK)
            swap = (call.id, _REPLACE, made.fileno(), call.integer(0), flags & os.O_CLOEXEC)
            fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, struct.pack("=QIIII", *swap))
        return 0

    @contextlib.contextmanager
    def _own_file(self, call: Call, path: Path) -> Iterator[Path]:
        """A name that stays with the file at `path`, provided that the caller may write there."""
        with _pinned(path) as (pin, mount):
            real = pin.readlink()
            if not any((folder, mount) in self._folders for folder in (real, *real.parents)):
                raise PermissionError
            is_candidate = resource.prlimit(call.thread, RLIMIT_LOCKS)[1] == 0
            if is_candidate and not any(part.startswith(SCRATCH_PREFIX) for part in real.parts):
                raise PermissionError
            yield pin


@contextlib.contextmanager
def _pinned(path: Path) -> Iterator[tuple[Path, str]]:
    with linux.pinned(path) as pin:
        yield pin, _field(f"/proc/self/fdinfo/{pin.name}", "mnt_id")


def _field(file: str, name: str) -> str:
    return Path(file).read_text(errors="replace").partition(f"\n{name}:")[2].split()[0]


def _process_of(thread: int) -> int:
    try:
        return int(_field(f"/proc/{thread}/status", "Tgid"))
    except FileNotFoundError:
        raise ProcessLookupError(errno.ESRCH, "No such process") from None


def _descends(thread: int, ancestor: int) -> bool:
    pid = _process_of(thread)
    while pid not in (0, ancestor):
        pid = psutil.Process(pid).ppid()
    return pid == ancestor
