"""What this machine's kernel offers, and which protections follow from it."""

import functools
import os
import subprocess
import sys
from dataclasses import dataclass

from fleet.sandbox import linux
from portal.errors import InvalidArgumentError

# The Landlock ABI that brought each ability.
ABI_TRUNCATE, ABI_SIGNALS, ABI_UNIX_SOCKETS = 3, 6, 9


class SandboxUnavailableError(InvalidArgumentError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"Evaluators cannot be confined here: {reason}. To run them anyway, with access to "
            "everything that Skerry's user can reach, the operator sets SKERRY_SANDBOX=off."
        )


@dataclass(frozen=True)
class Protection:
    name: str
    in_force: bool
    detail: str


@dataclass(frozen=True)
class Kernel:
    landlock: int = 0
    namespaces: bool = False
    lacks: str = ""  # why there is no confinement, if there is none


@functools.cache
def kernel() -> Kernel:
    if sys.platform != "linux" or os.uname().machine not in linux.SECCOMP_SYSCALL:
        return Kernel(lacks="the sandbox needs Linux on x86-64 or aarch64")
    import landlockpy

    try:
        abi = landlockpy.abi_version()
    except OSError:  # a container's own filter may refuse the call
        abi = 0
    if not abi:
        return Kernel(lacks="Landlock is off or missing (it needs Linux 5.13 or later)")
    try:
        import pyseccomp  # noqa: F401
    except (RuntimeError, OSError, AttributeError):
        return Kernel(lacks="libseccomp is not installed (the package libseccomp2)")
    working = subprocess.run([sys.executable, "-I", "-S", linux.__file__], capture_output=True).stdout
    if b"seccomp" not in working:
        return Kernel(lacks="seccomp notifications are missing, or the container has taken them")
    return Kernel(abi, namespaces=b"namespaces" in working)


def protections(confined: bool = True) -> list[Protection]:
    """What holds on this machine for an experiment with no grants."""
    found = kernel() if confined else Kernel(lacks="the sandbox is turned off")

    def confinement(name: str, detail: str) -> Protection:
        return Protection(name, not found.lacks, f"Not in force: {found.lacks}." if found.lacks else detail)

    temporary = confinement(
        "Private /tmp and /dev/shm", "Both are the slot's own, and are emptied each time."
    )
    if not found.lacks and not found.namespaces:
        gap = "No namespaces here: /tmp is closed (TMPDIR works), and /dev/shm is shared with the machine."
        temporary = Protection(temporary.name, False, gap)
    return [
        confinement(
            "Files",
            f"Only the experiment, its environment and system libraries (Landlock ABI {found.landlock}).",
        ),
        confinement("Network", "No connections, except to Unix sockets that the evaluation made."),
        confinement("Other processes", "They cannot be signalled, traced or read."),
        confinement("Privileges", "No capabilities, and no way to gain any."),
        temporary,
        Protection("Limits", True, "Time, memory, processes, file size and output."),
        Protection(
            "Clean-up",
            True,
            "Every process ends with its evaluation."
            if sys.platform == "linux"
            else "Processes end with their evaluation, unless they detach at once.",
        ),
    ]
