"""The Landlock ruleset and seccomp filter that an evaluator runs under. Linux only."""

import contextlib
import errno
import fcntl
import os
import socket
import tempfile
from collections.abc import Iterable
from pathlib import Path

import landlockpy
import pyseccomp
from landlockpy import AccessFS, AccessNet
from pyseccomp import ERRNO, MASKED_EQ, NE, NOTIFY, Arg

from fleet.sandbox import linux
from fleet.sandbox.machine import ABI_SIGNALS, ABI_TRUNCATE, ABI_UNIX_SOCKETS
from fleet.sandbox.plan import WRITABLE, Plan

_READ = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
_WRITE = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.IOCTL_DEV)
_DEVICE = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.WRITE_FILE | AccessFS.IOCTL_DEV
_SHARED_SHM = (  # enough for locks, but not to list what others keep there
    AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.MAKE_REG | AccessFS.REMOVE_FILE
)
_FOR_FILES = _DEVICE & ~AccessFS.READ_DIR | AccessFS.EXECUTE | AccessFS.TRUNCATE

# Kernel facilities that reach past the slot or outlive an evaluation.
_REFUSED = """
    unshare setns mount umount2 pivot_root chroot open_tree move_mount fsopen fsmount fspick mount_setattr
    add_key request_key keyctl bpf perf_event_open userfaultfd syslog open_by_handle_at
    fanotify_init inotify_add_watch
    shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink
    ioprio_set migrate_pages process_madvise process_mrelease
"""
# Programs fall back from these to calls whose arguments a filter can see.
_ABSENT = "clone3 openat2 io_uring_setup io_uring_enter io_uring_register"
_LAST_REVIEWED_SYSCALL = 451  # later ones (fchmodat2, setxattrat, file_setattr...) are absent too
# Landlock does not cover these. They succeed without effect, since shutil.copy2 and tar need them to.
_IGNORED = """
    chown fchown lchown fchownat utime utimes futimesat
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
"""
CHMOD_CALLS = ("chmod", "fchmod", "fchmodat")
LINK_CALLS = ("link", "linkat")
SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
TUNING_CALLS = ("prlimit64", "sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr")

_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int argument, so a match must too
_CLONE_NEWUSER, _F_SETOWN_EX, _SOCKET_TYPE = 0x10000000, 15, 0xF
_FIOSETOWN, _SIOCSPGRP, _FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR = 0x8901, 0x8902, 0x40086602, 0x401C5820
_LANDLOCK_RESTRICT_SELF = 446


class Confinement:
    """Built in the supervisor, whose working directory is the slot, and applied in its child."""

    def __init__(self, plan: Plan) -> None:
        self.ruleset = _ruleset(plan)
        with tempfile.TemporaryFile(dir="runner") as file:
            _filter(plan).export_bpf(file)
            file.seek(0)
            self._program = file.read()

    def apply(self) -> int:
        """Confine this process. Returns the descriptor on which its brokered calls arrive."""
        linux.drop_privileges()
        linux.call("syscall", _LANDLOCK_RESTRICT_SELF, self.ruleset.fileno(), 0)
        return linux.load_filter(self._program)


def keep_thread_to(abi: int, writable: Iterable[str], readable: Path) -> None:
    """From now on, the calling thread opens, makes and removes files only there, wherever a link leads."""
    ruleset = landlockpy.Ruleset(
        handled_fs=landlockpy.fs_for_abi(abi), handled_net=AccessNet.NONE, scoped=landlockpy.scope_for_abi(0)
    )
    ruleset.allow_path(str(readable), _READ)
    for path in writable:
        ruleset.allow_path(path, _WRITE)
    linux.gain_no_privileges()
    linux.call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset.fileno(), 0)


def _ruleset(plan: Plan) -> landlockpy.Ruleset:
    ruleset = landlockpy.Ruleset(
        handled_fs=landlockpy.fs_for_abi(plan.landlock),
        handled_net=AccessNet.NONE,  # the filter refuses the sockets themselves, on every ABI
        scoped=landlockpy.scope_for_abi(plan.landlock),
    )
    rules = [
        *((path, _READ) for path in [*plan.readable, "runner"]),
        *((path, _DEVICE) for path in plan.devices),
        *((path, _WRITE) for path in WRITABLE),
        ("/proc", _READ) if plan.namespaces else ("/dev/shm", _SHARED_SHM),
    ]
    for path, rights in rules:
        with contextlib.suppress(FileNotFoundError):
            ruleset.allow_path(path, rights if Path(path).is_dir() else rights & _FOR_FILES)
    return ruleset


def _filter(plan: Plan) -> pyseccomp.SyscallFilter:
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    refuse, absent = ERRNO(errno.EPERM), ERRNO(errno.ENOSYS)

    def add(action: int, names: str, *conditions: Arg) -> None:
        for name in names.split():
            if (number := pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name)) >= 0:
                rules.add_rule(action, number, *conditions)

    add(refuse, _REFUSED)
    add(absent, _ABSENT)
    for number in range(_LAST_REVIEWED_SYSCALL + 1, 512):
        rules.add_rule(absent, number)
    add(ERRNO(0), _IGNORED)
    add(refuse, "clone", Arg(0, MASKED_EQ, _CLONE_NEWUSER, _CLONE_NEWUSER))
    add(refuse, "setpriority", Arg(0, NE, os.PRIO_PROCESS))
    add(refuse, "setpriority", Arg(1, NE, 0))
    for request in (_FIOSETOWN, _SIOCSPGRP, _FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR):
        add(refuse, "ioctl", Arg(1, MASKED_EQ, _INT, request))
    add(NOTIFY, " ".join((*CHMOD_CALLS, *LINK_CALLS, "utimensat")))
    add(NOTIFY, " ".join(TUNING_CALLS), Arg(0, NE, 0))

    if plan.network:
        allowed = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
        for family in set(range(64)).difference(allowed):
            add(refuse, "socket socketpair", Arg(0, MASKED_EQ, _INT, family))
    else:
        add(refuse, "socket socketpair", Arg(0, NE, socket.AF_UNIX))

    # What older kernels leave open.
    if plan.landlock < ABI_UNIX_SOCKETS:
        add(NOTIFY, "connect")
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # these can send to any path without connecting
            unix = Arg(0, MASKED_EQ, _INT, socket.AF_UNIX)
            add(refuse, "socket socketpair", unix, Arg(1, MASKED_EQ, _SOCKET_TYPE, kind))
    if plan.landlock < ABI_SIGNALS:
        add(NOTIFY, " ".join(SIGNAL_CALLS))
        add(absent, "pidfd_send_signal")
        for command in (fcntl.F_SETOWN, _F_SETOWN_EX):
            add(refuse, "fcntl", Arg(1, MASKED_EQ, _INT, command))
    if plan.landlock < ABI_TRUNCATE:
        add(refuse, "truncate")
        for name, position in (("open", 1), ("openat", 2)):
            for mode in (os.O_RDONLY, os.O_ACCMODE):
                add(refuse, name, Arg(position, MASKED_EQ, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC | mode))
    return rules
