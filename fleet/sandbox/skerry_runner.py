"""The warm process: imports the evaluator once, then forks for each candidate.

It runs, already confined, in the evaluator's own environment, so it needs only the standard library.
"""

import ast
import contextlib
import ctypes
import gc
import importlib.machinery
import importlib.util
import json
import os
import pkgutil  # noqa: F401 (runpy would import it again in every fork)
import random
import shutil
import signal
import socket
import struct
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fleet.sandbox.skerry_candidate import describe_error
    from fleet.sandbox.skerry_contracts import BrokenContractError, call_module, call_script
    from fleet.sandbox.skerry_values import plain_result
else:
    from skerry_candidate import describe_error
    from skerry_contracts import BrokenContractError, call_module, call_script
    from skerry_values import plain_result

LINUX = sys.platform == "linux"
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, LANDLOCK_RESTRICT_SELF = 1, 36, 446
ANY_KIND_OF_CHILD = 0x40000000 if LINUX else 0  # __WALL
TWO_DESCRIPTORS = socket.CMSG_LEN(struct.calcsize("2i"))
REPORT = b'{"status": %d, "peak": %d, "strays": %d}\n'
KILL = ctypes.c_long(signal.SIGKILL)
if LINUX:
    prctl, syscall = ctypes.CDLL(None).prctl, ctypes.CDLL(None).syscall

Evaluate = Callable[[str, Sequence[float]], Any]  # takes the candidate, and the bar of each stage


class Evaluator:
    """The evaluator's function, and the state that each fork must start from."""

    def __init__(self, path: str, contract: dict[str, Any]) -> None:
        seeded = []
        real_seed = random.seed

        def note_seed(a: Any = None, version: int = 2) -> None:
            seeded.append(a is not None)
            real_seed(a, version)

        random.seed = note_seed
        self.load = partial(_load, path, contract)
        self.evaluate = None
        # A script does its work at the top level, and any top level may read an evolved file.
        if contract["style"] == "shinka" or contract["evolved"]:
            _import_libraries(path)
        else:
            self.evaluate = self.load()
        random.seed = real_seed
        self.random_state = random.getstate() if any(seeded) else None

        self.reseed_numpy = None
        if "numpy" in sys.modules:
            numpy_random = importlib.import_module("numpy.random")
            # numpy.random.seed() discards the seed sequence drawn from the system.
            if numpy_random.mtrand._rand._bit_generator._seed_seq is not None:
                self.reseed_numpy = numpy_random.seed

        self.alarm = signal.alarm(0)  # it would ring in the warm process, and in no fork
        self.offsets = {}  # forks share the positions of the files that the import left open
        for descriptor in range(3, 256):
            with contextlib.suppress(OSError):
                self.offsets[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)

    def resume(self) -> Evaluate:
        if self.random_state:  # otherwise Python has reseeded at the fork
            random.setstate(self.random_state)
        if self.reseed_numpy:
            self.reseed_numpy(int.from_bytes(os.urandom(4), "big"))
        for descriptor, offset in self.offsets.items():
            with contextlib.suppress(OSError):
                os.lseek(descriptor, offset, os.SEEK_SET)
        signal.alarm(self.alarm)
        return self.evaluate or self.load()


class CandidateModules:
    """Finds a candidate's other files, for its own code only.

    On sys.path, a file named like a module that some library merely tries would run in the evaluator.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
        if path is None and any(file.startswith(f"{self.folder}/") for file in callers):
            return importlib.machinery.PathFinder.find_spec(name, [self.folder])
        return None


def _load(path: str, contract: dict[str, Any]) -> Evaluate:
    if contract["style"] == "shinka":
        return lambda candidate, _: call_script(path, contract, candidate)
    return partial(call_module, _import(path), contract)


def _import_libraries(path: str) -> None:
    """Run the imports that the file starts with, up to the first that is of the experiment's own code."""
    own = [str(Path(path).parent), str(Path.cwd())]
    with contextlib.suppress(Exception):  # each candidate's evaluation will meet it again, and report it
        tree = ast.parse(Path(path).read_bytes())
        for statement in tree.body[ast.get_docstring(tree) is not None :]:
            if isinstance(statement, ast.Import):
                names = [alias.name for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom) and statement.module:
                names = [statement.module]
            else:
                return
            if any(importlib.machinery.PathFinder.find_spec(name.partition(".")[0], own) for name in names):
                return
            exec(compile(ast.Module([statement], []), path, "exec"), {})


def _import(path: str) -> ModuleType:
    name = Path(path).stem
    if name in sys.modules or "." in name:
        name = "skerry_evaluator"
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    if not callable(getattr(module, "evaluate", None)):
        raise AttributeError(f"{Path(path).name} defines no function 'evaluate'")
    return module


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def put_in_place(request: dict[str, Any], evolved: Sequence[str]) -> str:
    """Make the candidate's files the ones that imports and includes find. Returns the main one's path."""
    path: str = request["path"]
    modules_in = request["modules_in"]
    for name in evolved:
        given, place = Path(request["folder"], name), Path.cwd() / name
        if given.is_file():
            shutil.copyfile(given, place)
        if given == Path(request["path"]):
            path, modules_in = str(place), str(place.parent)
    if modules_in and modules_in not in sys.path:
        sys.meta_path.insert(0, CandidateModules(modules_in))
    return path


def run_candidate(
    load: Callable[[], Evaluate], request: dict[str, Any], evolved: Sequence[str], result: int
) -> None:
    pid, watches = os.getpid(), []

    def watch() -> None:
        if request["watched"]:
            watches.append(importlib.import_module("skerry_watch").Watch(request["watched"], evolved))

    try:
        argument = put_in_place(request, evolved)
        if request["takes_text"]:
            argument = Path(argument).read_bytes().decode()
        if evolved:
            watch()  # the evaluator's import may run them
        evaluate = load()
        watch()
        reply = [True, plain_result(evaluate(argument, request["bars"]))]
    except BrokenContractError as error:
        reply = [False, str(error)]
    except BaseException as error:
        reply = [False, f"The evaluator raised {describe_error(error, __file__)}"]
    flush()
    if os.getpid() == pid:  # a process that the evaluator forked may get here too
        if watches:
            reply.append(sorted({change for each in watches for change in each.changes()}))
        data = json.dumps(reply).encode()
        while data:
            data = data[os.write(result, data) :]


def separate(output: int, ruleset: int | None) -> None:
    """Cut a fork off from the warm process, which the next candidate inherits."""
    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    if LINUX:
        prctl(PR_SET_PDEATHSIG, KILL)
    if ruleset is not None:
        if syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0):
            os._exit(1)
        os.close(ruleset)


def reap() -> bool:
    """Collect the children that have ended. True if any other remains."""
    try:
        while os.waitpid(-1, os.WNOHANG | ANY_KIND_OF_CHILD)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def serve(control: socket.socket, in_fork: Callable[[bytes, int, int], None]) -> None:
    """Each page that this process writes to after a fork costs a fault, so it does as little as it can."""
    has_strays = False
    while True:
        message, attached, _, _ = control.recvmsg(1 << 14, TWO_DESCRIPTORS)
        if not message:
            os._exit(0)
        if has_strays:
            reap()
        output, result = struct.unpack("2i", attached[0][2])
        if not (pid := os.fork()):
            try:
                in_fork(message, output, result)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(output)
        os.close(result)
        ended = 0
        while ended != pid:
            ended, status, usage = os.wait4(-1, 0)
        if (has_strays := reap()) or not LINUX:  # only there does this process adopt orphans
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        control.sendall(REPORT % (status, usage.ru_maxrss * (1024 if LINUX else 1), has_strays))


def set_import_path(folders: list[str]) -> None:
    own_folder, *installed = sys.path
    # An editable install lists its checkout here.
    installed = [path for path in installed if path.startswith((sys.prefix, sys.base_prefix))]
    sys.path[:] = [*folders, *installed, own_folder]
    os.environ["PYTHONPATH"] = os.pathsep.join([*folders, own_folder])
    if any(Path(folder, "skerry_candidate.py").exists() for folder in folders):
        del sys.modules["skerry_candidate"]  # the experiment's own copy wins


def main() -> None:
    settings = json.loads(sys.argv.pop())
    control = socket.socket(fileno=settings["control"])
    control.set_inheritable(False)
    if LINUX:
        prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_long(1))
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    path = sys.argv[0] = settings["evaluator"]
    set_import_path(list(dict.fromkeys([str(Path(path).parent), str(Path.cwd())])))
    contract = json.loads(Path(__file__).with_name("contract.json").read_bytes())

    try:
        load = (
            Evaluator(path, contract).resume if settings["imports_once"] else partial(_load, path, contract)
        )
    except BaseException as error:
        reason = f"The evaluator could not be imported: {describe_error(error, __file__)}"
        flush()
        control.sendall(json.dumps({"error": reason}).encode() + b"\n")
        os._exit(1)
    flush()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    tempfile.gettempdir()  # these fill caches that every fork would otherwise fill again
    json.dumps(plain_result({"sample": [1, 1.0, "", {}]}))
    gc.freeze()  # a collection in a fork would copy every page it visits
    control.sendall(b"{}\n")

    def in_fork(message: bytes, output: int, result: int) -> None:
        control.close()
        os.set_inheritable(result, False)
        separate(output, settings["ruleset"])
        run_candidate(load, json.loads(message), contract["evolved"], result)

    serve(control, in_fork)


if __name__ == "__main__":
    main()
