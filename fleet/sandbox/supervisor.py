"""The process between a slot and its evaluator: it confines, enforces limits and cleans up.

It runs no foreign code. It reads requests on standard input, one JSON document a line, and answers each on
standard output. When the slot's process goes away, it ends everything below it.

Once the evaluator is imported, Landlock keeps the main thread to the slot's files. What has to reach further,
such as /proc, is handed to a second thread, which a quick evaluation never needs.
"""

import contextlib
import json
import os
import resource
import select
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fleet.sandbox import linux
from fleet.sandbox.inheritance import UnforkableError, held_files
from fleet.sandbox.plan import GPU_VARIABLES, WRITABLE, Plan
from fleet.sandbox.processes import Descendants
from fleet.sandbox.skerry_candidate import describe_exit
from fleet.sandbox.workspace import IMPORTED, Workspace
from portal.limits import MB

if TYPE_CHECKING:
    from fleet.sandbox.broker import Broker

T = TypeVar("T")

LINUX = sys.platform == "linux"
DIED = "The evaluator's process ended unexpectedly."
_MAX_RESULT_BYTES = 8 * MB
_CHECK_SECONDS = 0.05


class StoppedError(Exception):
    """The evaluation ended without a result, for the reason given."""


class Capture:
    """A pipe that is always drained, so that no writer blocks, and whose start is kept."""

    def __init__(self, limit: int, start: bytes = b"") -> None:
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self.data, self._limit = bytearray(start), limit

    def read(self) -> bool:
        try:
            chunk = os.read(self.reader, 1 << 16)
        except BlockingIOError:
            return False
        if len(self.data) <= self._limit:
            self.data += chunk
        return bool(chunk)

    def text(self) -> str:
        while len(self.data) <= self._limit and self.read():
            pass
        note = f"\n[Output cut at {self._limit:,} bytes.]" if len(self.data) > self._limit else ""
        return self.data[: self._limit].decode(errors="replace") + note

    def close(self) -> None:
        os.close(self.reader)
        os.close(self.writer)


class Supervisor:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.broker: Broker | None = None
        self.warm: subprocess.Popen[bytes] | None = None
        self.confinement = None
        # Input cannot arrive during an evaluation, so either being readable means the caller has gone.
        self.lifelines = [sys.stdin.fileno()]
        pristine = Path(plan.folder)
        self.keep_to_slot: Callable[[], None] = lambda: None
        if LINUX:
            with contextlib.suppress(OSError):  # a fork of the caller may hold its pipe open
                self.lifelines.append(linux.open_process(plan.caller))
        if plan.landlock:
            # Imported now, since the mounts below may cover Skerry's own files.
            from fleet.sandbox import broker, confinement

            self.new_broker = broker.Broker
            if plan.namespaces:
                linux.enter_namespaces()
                pristine = Path(f"/proc/self/fd/{os.open(pristine, os.O_PATH)}")
            self.confinement = confinement.Confinement(plan)
            self.keep_to_slot = partial(
                confinement.keep_thread_to, plan.landlock, [*WRITABLE, IMPORTED], pristine
            )
            if plan.namespaces:
                writable = [f"{plan.root}/{name}" for name in ("work", "candidate")]
                linux.replace_shared_folders([*plan.readable, f"{plan.root}/runner"], writable, plan.links)
                # Evaluators can write under these names now, and this process is not confined.
                sys.path[:] = [entry for entry in sys.path if not linux.is_covered(f"{entry}/")]
        if LINUX:
            linux.adopt_orphans()
        self.descendants = Descendants(plan.memory_mb, plan.processes)
        self.workspace = Workspace(pristine, watch=bool(plan.landlock))
        # It starts with its first task, which is after the only fork.
        self._free_thread = ThreadPoolExecutor(1)
        self.control, self.far_control = socket.socketpair()
        self.import_output = Capture(plan.output_bytes)

    def unconfined(self, work: Callable[..., T], *arguments: Any) -> T:
        return self._free_thread.submit(work, *arguments).result()

    def serve(self) -> None:
        while select.select(self.lifelines, [], [])[0] == [sys.stdin.fileno()]:
            if not (line := sys.stdin.buffer.readline().strip()):
                return
            reply = self.evaluate(json.loads(line))
            sys.stdout.buffer.write(json.dumps(reply).encode() + b"\n")
            sys.stdout.buffer.flush()
            if not reply["reusable"]:
                return

    def clear_up(self) -> None:
        self.descendants.end()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if Path(self.plan.scratch).is_symlink():  # it lies outside the slot, where nobody would tidy it
            Path(self.plan.scratch).unlink()

    def evaluate(self, request: dict[str, Any]) -> dict[str, Any]:
        began = time.monotonic()
        if self.warm is None:
            try:
                self._import(request["seconds"])
            except UnforkableError as leftover:
                return {"unforkable": str(leftover), "reusable": False}
            except StoppedError as stop:
                self.unconfined(self.descendants.end)
                reply = {"error": str(stop), "output": self.import_output.text(), "reusable": False}
                return reply | {"seconds": time.monotonic() - began}
            began = time.monotonic()

        output = Capture(self.plan.output_bytes, bytes(self.import_output.data))
        result = Capture(_MAX_RESULT_BYTES)
        with contextlib.closing(output), contextlib.closing(result):
            reply = self._run(request, output, result)
            reply |= {"output": output.text(), "seconds": time.monotonic() - began}
        if reply["reusable"]:
            try:
                self.workspace.restore(thoroughly=bool(self.broker and self.broker.saw_hard_link))
            except (OSError, RecursionError):
                reply["reusable"] = False  # the slot starts again from nothing
            if self.broker:
                self.broker.saw_hard_link = False
        return reply

    def _run(self, request: dict[str, Any], output: Capture, result: Capture) -> dict[str, Any]:
        assert self.warm is not None
        try:
            self._send(request, [output.writer, result.writer])
            report = self._await_report(request["seconds"], [output, result])
        except StoppedError as stop:
            self.unconfined(self.descendants.end, self.warm.pid)
            try:
                self._await_report(1, [])
            except StoppedError:
                self.unconfined(self.descendants.end)
                return {"error": str(stop), "reusable": False}
            return {"error": str(stop), "reusable": True}
        if report.get("strays") or not LINUX:
            self.unconfined(self.descendants.end, self.warm.pid)
        if report.get("peak", 0) > self.plan.memory_mb * MB:
            return {"error": self.descendants.too_much_memory, "reusable": True}
        if text := result.text():
            return {"result": text, "reusable": True}
        return {
            "error": f"The evaluator {describe_exit(report['status'])} before returning.",
            "reusable": True,
        }

    def _send(self, request: dict[str, Any], pipes: list[int]) -> None:
        folder = f"{self.plan.root}/candidate"
        message = {
            "folder": folder,
            "path": f"{folder}/{request['entry']}",
            "modules_in": folder if len(request["files"]) > 1 else None,
            "takes_text": self.plan.takes_text,
            "bars": request["bars"],
            "watched": f"{self.plan.root}/work" if request["watched"] else None,
        }
        try:
            self.workspace.place(request["files"])
            socket.send_fds(self.control, [json.dumps(message).encode()], pipes)
        except OSError as error:
            raise StoppedError(f"The candidate could not be handed over: {error.strerror}.") from error

    def _import(self, seconds: float) -> None:
        plan = self.plan
        ruleset = self.confinement.ruleset.fileno() if self.confinement else None
        control = self.far_control.fileno()
        settings = {
            "control": control,
            "ruleset": ruleset,
            "evaluator": f"{plan.root}/work/{plan.evaluator}",
            "imports_once": plan.imports_once,
        }
        self.warm = subprocess.Popen(
            [plan.python, "-s", f"{plan.root}/runner/skerry_runner.py", json.dumps(settings)],
            cwd=f"{plan.root}/work",
            env=_environment(plan),
            stdin=subprocess.DEVNULL,
            stdout=self.import_output.writer,
            stderr=subprocess.STDOUT,
            pass_fds=[fd for fd in (control, ruleset) if fd is not None],
            start_new_session=True,
            preexec_fn=self._restrict,
        )
        self.far_control.close()
        if self.confinement:
            self.broker = self.new_broker(socket.recv_fds(self.control, 1, 1)[1][0], plan)
        try:
            report = self._await_report(seconds, [self.import_output])
        except StoppedError as stop:
            raise StoppedError(f"The evaluator could not be imported. {stop}") from stop
        if "error" in report:
            raise StoppedError(report["error"])
        held = held_files(self.warm.pid, (0, 1, 2, control, ruleset)) if plan.imports_once else set()
        self.import_output.text()
        self.unconfined(lambda: None)  # started now, or it would inherit the confinement
        self.keep_to_slot()
        self.workspace.remember(held)

    def _restrict(self) -> None:
        """Runs in the child, before it becomes the evaluator's interpreter."""
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(ValueError):  # the worker's own limit is lower still
            resource.setrlimit(resource.RLIMIT_FSIZE, (self.plan.file_mb * MB,) * 2)
        if LINUX:
            linux.die_with_parent()
            with contextlib.suppress(OSError):
                Path("/proc/self/oom_score_adj").write_text("1000")
        if self.confinement:
            socket.send_fds(self.far_control, [b"."], [self.confinement.apply()])

    def _await_report(self, seconds: float, captures: list[Capture]) -> dict[str, Any]:
        """Wait for the warm process's next line, meanwhile draining pipes and enforcing the limits."""
        pipes = {capture.reader: capture for capture in captures}
        waiter = select.poll()
        listeners = [self.broker.listener] if self.broker else []
        for descriptor in (*self.lifelines, self.control.fileno(), *pipes, *listeners):
            waiter.register(descriptor, select.POLLIN)
        now = time.monotonic()
        deadline, next_check, line = now + seconds, now + _CHECK_SECONDS, b""
        while True:
            for descriptor, event in waiter.poll(max(0, min(deadline, next_check) - now) * 1000):
                if descriptor in self.lifelines:
                    raise SystemExit
                if descriptor in pipes:
                    pipes[descriptor].read()
                elif descriptor not in listeners:
                    line += self._receive(len(line))
                elif self.broker and event & select.POLLIN:
                    self.unconfined(self.broker.answer)
            if line.endswith(b"\n"):
                return _parse_report(line)
            now = time.monotonic()
            if now >= deadline:
                raise StoppedError(f"The evaluation timed out after {seconds:g} s.")
            if now >= next_check:
                spent = time.process_time()
                if breach := self.unconfined(self.descendants.breach):
                    raise StoppedError(breach)
                # On a machine with many processes a check is dear: keep it near 3% of a core.
                next_check = now + min(max(_CHECK_SECONDS, 30 * (time.process_time() - spent)), 0.5)

    def _receive(self, so_far: int) -> bytes:
        with contextlib.suppress(ConnectionError):
            if so_far < MB and (chunk := self.control.recv(1 << 16)):
                return chunk
        raise StoppedError(DIED)


def _parse_report(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError) as error:
        raise StoppedError("The evaluator's process sent an unreadable report.") from error


def _environment(plan: Plan) -> dict[str, str]:
    tools = [str(Path(plan.python).parent), f"{plan.root}/runner/bin", "/usr/local/bin", "/usr/bin", "/bin"]
    inherited = GPU_VARIABLES if plan.gpu else ()
    return {
        "PATH": os.pathsep.join(tools),
        "HOME": plan.scratch,
        "TMPDIR": plan.scratch,
        "LANG": "C.UTF-8",
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        # Slots already fill the cores, and OpenMP's threads do not survive a fork.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        **{name: os.environ[name] for name in inherited if name in os.environ},
    }


def main() -> None:
    plan = Plan(**json.loads(Path("plan.json").read_bytes()))
    for name in WRITABLE:
        Path(name).mkdir()
    supervisor = Supervisor(plan)
    try:
        supervisor.serve()
    finally:
        if not plan.namespaces:  # there the kernel ends them all when this process, its first, exits
            supervisor.unconfined(supervisor.clear_up)
