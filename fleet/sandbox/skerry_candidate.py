"""Call a candidate program without letting it touch the evaluator.

    from skerry_candidate import CandidateError, call_candidate

    points = call_candidate(path, "place_points", 8)

A candidate that is imported can forge its score, for instance by replacing `math.dist`. This runs
it in a child process and brings back only data. On Linux the child is also confined with Landlock.
The file needs only the standard library: keep it beside the evaluator and it works without Skerry.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import json
import os
import random
import resource
import select
import shutil
import signal
import struct
import sys
import tempfile
import traceback
import types
from typing import Any

__all__ = ["CandidateError", "call_candidate"]

_MAX_REPLY_BYTES = 256 * 1024**2
_MODULE = "candidate"
_LINUX = sys.platform == "linux"
_syscall = ctypes.CDLL(None, use_errno=True).syscall if _LINUX else None
_prctl = ctypes.CDLL(None).prctl if _LINUX else None
_calls = itertools.count()

# From linux/landlock.h, linux/prctl.h and asm-generic/resource.h; alike on x86-64 and aarch64.
_CLOSE_RANGE, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 436, 444, 445, 446
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE, _RESOLVE_UNIX = 1 << 1, 0x1FF0, 1 << 13, 1 << 14, 1 << 16
_SCOPE_SOCKETS_AND_SIGNALS = 3
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38

# Linux ignores this limit and a process cannot raise it again, so zero marks a candidate for Skerry.
RLIMIT_LOCKS = 10
SCRATCH_PREFIX = "skerry-candidate-"


class CandidateError(Exception):
    """The candidate raised, exited, crashed or returned something other than data."""


def call_candidate(path: str | os.PathLike[str], function: str, *args: Any) -> Any:
    """Return `function(*args)` from the Python file at `path`, run in a confined child process.

    The result may hold None, booleans, numbers, text, bytes, lists, sets and dicts.
    Tuples and NumPy arrays come back as lists.
    """
    _flush()
    # mkdtemp would first seed a generator of its own in every fork.
    scratch = f"{tempfile.gettempdir()}/{SCRATCH_PREFIX}{os.urandom(4).hex()}"
    os.mkdir(scratch, 0o700)  # noqa: PTH102
    seed = (random.getstate(), next(_calls))
    reader, writer = os.pipe()
    try:
        pid = os.fork()
        if pid == 0:
            try:
                _serve(os.fspath(path), function, args, writer, scratch, seed)
            finally:
                os._exit(1)
        reply, status = _collect(pid, reader)
    finally:
        os.close(reader)
        os.close(writer)
        try:
            os.unlink(f"{scratch}/{_MODULE}.py")  # noqa: PTH108
            os.rmdir(scratch)  # noqa: PTH106
        except OSError:
            shutil.rmtree(scratch, ignore_errors=True)
    if not reply.endswith(b"\n"):
        raise CandidateError(f"The candidate {describe_exit(status)} before returning.")
    try:
        succeeded, value = json.loads(reply, object_hook=_decode)
    except Exception:
        raise CandidateError("The candidate sent back something other than data.") from None
    if succeeded is not True:
        raise CandidateError(str(value))
    return value


def describe_exit(status: int) -> str:
    """A wait status in words."""
    if os.WIFSIGNALED(status):
        names = {known.value: known.name for known in signal.Signals}
        return f"was killed by {names.get(os.WTERMSIG(status), 'a signal')}"
    return f"exited with status {os.WEXITSTATUS(status)}"


def describe_error(error: BaseException, own_file: str) -> str:
    """The exception, then its last few frames outside `own_file` and the import system."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename not in (own_file, __file__)
        and not frame.filename.startswith("<frozen ")
        and not frame.filename.endswith("/skerry_contracts.py")
    ]
    summary = "".join(traceback.format_exception_only(type(error), error))[:2000].strip()
    return "\n".join([summary, *(line.rstrip() for line in traceback.format_list(frames[-6:]))])


def _collect(pid: int, reader: int) -> tuple[bytearray, int]:
    """Read one line from the child, then end it and its process group."""
    reply, ended, status = bytearray(), 0, 0
    waiter = select.poll()
    waiter.register(reader, select.POLLIN)
    try:
        while not reply.endswith(b"\n"):
            if waiter.poll(0 if ended else 20):
                reply += os.read(reader, 1 << 16)
                if len(reply) > _MAX_REPLY_BYTES:
                    raise CandidateError(f"The candidate returned over {_MAX_REPLY_BYTES:,} bytes.")
            elif ended:
                break
            else:
                ended, status = os.waitpid(pid, os.WNOHANG)
    finally:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        if not ended:
            os.kill(pid, signal.SIGKILL)
            status = os.waitpid(pid, 0)[1]
    return reply, status


def _serve(path: str, function: str, args: Any, writer: int, scratch: str, seed: tuple[Any, int]) -> None:
    pid = os.getpid()
    try:
        _close_all_but(writer)
        # The evaluator may have redirected these. Dropping its wrappers would close what they wrap.
        _kept = sys.stdout, sys.stderr
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        if _LINUX:
            _confine(scratch)
        os.environ["TMPDIR"] = os.environ["HOME"] = tempfile.tempdir = scratch
        _reseed(*seed)
        reply = json.dumps([True, _encode(_load(path, function, scratch)(*args))])
    except BaseException as error:
        reply = json.dumps([False, describe_error(error, __file__)])
    _flush()
    if os.getpid() == pid:  # a process that the candidate forked may get here too
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(reply.encode() + b"\n")


def _close_all_but(writer: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3, writer):  # not left free: the evaluator's log handlers still write to them
        os.dup2(null, descriptor)
    # Some builds of Python close a range one descriptor at a time, and the limit can be a billion.
    if _syscall is None or _syscall(_CLOSE_RANGE, writer + 1, 2**31 - 1, 0):
        os.closerange(writer + 1, 10240)


def _confine(scratch: str) -> None:
    """Allow writes only to `scratch`. A Landlock layer also bars tracing whatever is outside it."""
    assert _syscall is not None
    assert _prctl is not None
    long = ctypes.c_long
    os.setsid()
    _prctl(_PR_SET_PDEATHSIG, long(signal.SIGKILL))
    resource.setrlimit(RLIMIT_LOCKS, (0, 0))
    abi = _syscall(_CREATE_RULESET, None, long(0), long(1))
    if abi < 1:
        return

    def checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), "The candidate could not be confined")
        return result

    file_rights = _WRITE_FILE | (_TRUNCATE if abi >= 3 else 0)
    rights = file_rights | _REMOVE_AND_MAKE | (_REFER if abi >= 2 else 0) | (_RESOLVE_UNIX if abi >= 9 else 0)
    handled = struct.pack("=QQQ", rights, 0, _SCOPE_SOCKETS_AND_SIGNALS if abi >= 6 else 0)
    ruleset = checked(_syscall(_CREATE_RULESET, handled, long(len(handled)), long(0)))
    # multiprocessing keeps its locks in /dev/shm; a GPU is driven by writing to files in /dev.
    for place, allowed in ((scratch, rights), ("/dev/shm", rights), ("/dev", _WRITE_FILE)):
        with contextlib.suppress(FileNotFoundError):
            folder = os.open(place, os.O_PATH)
            checked(_syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, folder), 0))
            os.close(folder)
    _prctl(_PR_SET_NO_NEW_PRIVS, long(1), long(0), long(0), long(0))
    checked(_syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _reseed(state: Any, call: int) -> None:
    """Give each call numbers of its own, which repeat if the evaluator set a seed."""
    random.setstate(state)
    random.seed(random.getrandbits(64) + call)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed((int(numpy_random.random() * 2**32) + call) % 2**32)


def _load(path: str, function: str, scratch: str) -> Any:
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
    module.__file__ = path = os.path.abspath(path)  # noqa: PTH100
    os.symlink(path, f"{scratch}/{_MODULE}.py")  # noqa: PTH211 (processes that it spawns import it by name)
    sys.path[:] = [scratch, os.path.dirname(path), *sys.path, os.getcwd()]  # noqa: PTH109, PTH120
    with open(path, "rb") as source:  # noqa: PTH123
        code = compile(source.read(), path, "exec", dont_inherit=True)
    exec(code, module.__dict__)
    if not callable(getattr(module, function, None)):
        raise AttributeError(f"the candidate defines no function {function!r}")
    return getattr(module, function)


def _encode(value: Any) -> Any:
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (list, tuple, range)):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {"dict": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, (set, frozenset)):
        return {"set": [_encode(item) for item in value]}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": value.hex()}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if hasattr(value, "tolist"):
        plain = value.tolist()
        return float(plain) if type(plain) is type(value) else _encode(plain)  # longdouble stays itself
    raise TypeError(f"the candidate returned a {type(value).__name__}, which is not plain data")


def _decode(tagged: dict[str, Any]) -> Any:
    [(kind, content)] = tagged.items()
    if kind == "dict":
        return {_hashable(key): item for key, item in content}
    if kind == "set":
        return {_hashable(item) for item in content}
    return bytes.fromhex(content) if kind == "bytes" else complex(*content)


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_hashable(item) for item in value)
    return frozenset(value) if isinstance(value, set) else value


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
