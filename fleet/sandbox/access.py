"""Which paths outside its slot an evaluator may use."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from fleet.sandbox.spec import Spec
from portal.errors import InvalidArgumentError

SOURCE_ROOT = Path(__file__).resolve().parents[2]

# Patterns under "/". /etc is listed file by file, since it also holds keys and passwords.
_SYSTEM = """
    usr bin sbin lib lib32 lib64 nix/store
    etc/ld.so.* etc/alternatives etc/localtime etc/timezone etc/locale.alias etc/os-release etc/passwd
    etc/group etc/nsswitch.conf etc/mime.types etc/fonts etc/python3* etc/java-* etc/ssl/openssl.cnf
    proc/cpuinfo proc/meminfo proc/stat proc/loadavg proc/uptime proc/version
    sys/devices/system/cpu sys/devices/system/node sys/kernel/mm/transparent_hugepage
    sys/fs/cgroup/cpu.max sys/fs/cgroup/memory.max
    sys/fs/cgroup/cpu/cpu.cfs_* sys/fs/cgroup/memory/memory.limit_in_bytes
"""
_NETWORK = """
    etc/resolv.conf etc/hosts etc/host.conf etc/gai.conf etc/services etc/protocols etc/crypto-policies
    etc/ssl/certs etc/ssl/cert.pem etc/ca-certificates etc/pki/ca-trust etc/pki/tls/certs etc/pki/tls/cert.pem
"""
_GPU = "proc sys/bus sys/class sys/devices sys/module opt/cuda opt/rocm* etc/OpenCL"
_DEVICES = "dev/null dev/zero dev/full dev/random dev/urandom"
_GPU_DEVICES = "dev/nvidia* dev/dri dev/kfd dev/dxg"
_ENVIRONMENT_PARTS = ("bin", "lib", "lib64", "include", "ssl", "pyvenv.cfg")


def devices(spec: Spec) -> list[str]:
    return [str(path) for path in _existing(_DEVICES, _GPU_DEVICES if spec.grants.gpu else "")]


def readable(spec: Spec) -> tuple[list[str], dict[str, str]]:
    """The real paths that may be read, and the links by which some of them were named."""
    hidden = [path.resolve() for path in spec.hidden]
    granted = [Path(path) for path in spec.grants.read_paths]
    for path in granted:
        if not path.is_absolute() or not path.exists():
            raise InvalidArgumentError(f"The granted path {path} must be absolute and exist on the worker.")
    system = _existing(_SYSTEM, _NETWORK if spec.grants.network else "", _GPU if spec.grants.gpu else "")
    for path in [*system, *granted]:
        for folder in hidden:
            if path.resolve().is_relative_to(folder):
                raise InvalidArgumentError(
                    f"Evaluators cannot be given {path}, because it is in {folder}, which must stay hidden."
                )
    if Path(sysconfig.get_path("purelib")).resolve() != SOURCE_ROOT:
        hidden.append(SOURCE_ROOT)  # a checkout, which may hold a .env file

    named = {path: path.resolve() for path in [*system, *granted, *_environment(spec.python)]}
    paths = {str(part) for real in named.values() for part in _without(real, hidden)}
    return sorted(paths), {str(path): str(real) for path, real in named.items() if path != real}


def _existing(*patterns: str) -> list[Path]:
    found = (path for pattern in " ".join(patterns).split() for path in Path("/").glob(pattern))
    return [path for path in found if os.access(path, os.F_OK)]


def _environment(python: Path) -> list[Path]:
    """Found without starting the interpreter, which would run the .pth files of foreign packages."""
    prefix = python.parent.parent
    prefixes, extras = {prefix, python.resolve().parent.parent}, []
    if (prefix / "pyvenv.cfg").exists():
        extras = [prefix / "share"]
        prefixes.add(Path(sys.base_prefix))  # not what that file names, since a package can replace it
    parts = [prefix / part for prefix in prefixes for part in _ENVIRONMENT_PARTS]
    return [path for path in [*parts, *extras] if path.exists()]


def _without(path: Path, hidden: list[Path]) -> Iterator[Path]:
    """Landlock can only allow, so a folder with something hidden in it is allowed entry by entry."""
    if path in hidden:
        return
    if not any(folder.is_relative_to(path) for folder in hidden):
        yield path
        return
    try:
        entries = [entry for entry in path.iterdir() if not entry.is_symlink()]
    except OSError as error:
        raise InvalidArgumentError(f"{path} holds a hidden folder and cannot be listed: {error}") from error
    for entry in entries:
        yield from _without(entry, hidden)
