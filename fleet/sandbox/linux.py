"""The Linux calls that Python does not wrap. Run as a script, it prints which of them work here."""

import contextlib
import ctypes
import os
import signal
import struct
from collections.abc import Iterator
from pathlib import Path

SHARED_FOLDERS = {"/tmp": "tmp", "/dev/shm": "shm"}  # and the slot's folders that stand in for them
SECCOMP_SYSCALL = {"x86_64": 317, "aarch64": 277}

_PIDFD_OPEN, _SET_MODE_FILTER, _NEW_LISTENER = 434, 1, 8
_ALLOW_EVERYTHING = struct.pack("=HBBI", 6, 0, 0, 0x7FFF0000)
_NEWNS, _NEWUSER, _NEWPID = 0x20000, 0x10000000, 0x20000000
_MS_NOSUID_NODEV_NOEXEC, _MS_BIND, _MS_REC, _MS_PRIVATE = 14, 1 << 12, 1 << 14, 1 << 18
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_CAPABILITY_VERSION_3 = 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *args: object) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def adopt_orphans() -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def open_process(pid: int) -> int:
    """A descriptor that becomes readable when the process ends. Not every build has os.pidfd_open."""
    return call("syscall", _PIDFD_OPEN, pid, 0)


def load_filter(program: bytes) -> int:
    """Install a seccomp filter. Returns the descriptor on which its notifications arrive."""
    buffer = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(buffer))
    return call("syscall", SECCOMP_SYSCALL[os.uname().machine], _SET_MODE_FILTER, _NEW_LISTENER, header)


@contextlib.contextmanager
def pinned(path: Path, flags: int = 0) -> Iterator[Path]:
    """A name that stays with the file, whatever takes its place."""
    descriptor = os.open(path, os.O_PATH | flags)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def gain_no_privileges() -> None:
    """Then not even root regains a capability by running a program."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_privileges() -> None:
    gain_no_privileges()
    call("capset", struct.pack("=Ii", _CAPABILITY_VERSION_3, 0), bytes(24))


def enter_namespaces() -> None:
    """Return as process 1 of new PID and mount namespaces. The calling process waits for it and exits."""
    user, group = os.geteuid(), os.getegid()
    try:
        call("unshare", _NEWNS | _NEWPID)
    except PermissionError:
        call("unshare", _NEWUSER | _NEWNS | _NEWPID)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    if pid := os.fork():
        os._exit(1 if os.waitpid(pid, 0)[1] else 0)
    die_with_parent()
    call("mount", None, b"/", None, _MS_REC | _MS_PRIVATE, None)
    call("mount", b"proc", b"/proc", b"proc", _MS_NOSUID_NODEV_NOEXEC, None)


def replace_shared_folders(readable: list[str], writable: list[str], links: dict[str, str]) -> None:
    """Cover /tmp and /dev/shm with folders of the working directory, leaving the given paths in view."""
    covered = [path for path in sorted([*readable, *writable]) if is_covered(path)]
    sources = {path: os.open(path, os.O_PATH) for path in covered}
    for shared, private in SHARED_FOLDERS.items():
        call("mount", private.encode(), shared.encode(), None, _MS_BIND, None)
    for path, descriptor in sources.items():
        source, target = Path(f"/proc/self/fd/{descriptor}"), Path(path)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.mkdir() if source.is_dir() else target.touch()
        call("mount", bytes(source), bytes(target), None, _MS_BIND | _MS_REC, None)
        if path not in writable:  # the right to write in /tmp would extend to it
            flags = struct.pack("=4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
            call("syscall", _MOUNT_SETATTR, _AT_FDCWD, bytes(target), _AT_RECURSIVE, flags, len(flags))
        os.close(descriptor)
    for link, destination in links.items():
        if is_covered(link) and not os.path.lexists(link):
            Path(link).parent.mkdir(parents=True, exist_ok=True)
            Path(link).symlink_to(destination)


def is_covered(path: str) -> bool:
    return path.startswith(tuple(f"{shared}/" for shared in SHARED_FOLDERS))


if __name__ == "__main__":
    gain_no_privileges()
    load_filter(_ALLOW_EVERYTHING)
    print("seccomp", flush=True)
    enter_namespaces()
    if all(Path(shared).is_dir() for shared in SHARED_FOLDERS):
        print("namespaces")
