"""A place to evaluate one experiment's candidates, one after another."""

import contextlib
import functools
import json
import os
import re
import secrets
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath
from typing import Any, Self

from fleet.sandbox import access, machine
from fleet.sandbox.outcome import Outcome, judge, judge_watched
from fleet.sandbox.plan import GPU_VARIABLES, Plan
from fleet.sandbox.spec import Spec
from fleet.sandbox.workspace import remove
from portal.errors import InvalidArgumentError

STOPPED = "The sandbox stopped unexpectedly."
_RUNNER_FILES = [f"skerry_{name}.py" for name in ("runner", "values", "candidate", "contracts", "watch")]
_SUPERVISOR = "import sys; sys.path.insert(0, sys.argv[1]); from fleet.sandbox.supervisor import main; main()"
_SUPERVISOR_VARIABLES = ("PATH", "HOME", "PYTHONPATH", "LANG", "LC_ALL", *GPU_VARIABLES)
_MAX_SCRATCH_NAME = 45  # multiprocessing puts sockets below it, and their paths end at 104 bytes
_WATCH_SECONDS = 1  # so that being watched does not push a candidate over its time limit
_SPARE_SECONDS = 600  # for copying a large folder; the supervisor enforces the real limit
# Parts of messages that differ from one evaluation to the next.
_ACCIDENTS = re.compile(
    r"(?<= at 0x)[0-9a-f]{6,}|(?<=skerry-candidate-)\w{8}|(?<=/tmp)[a-z0-9_]{8}\b"
    r"|(?<=pymp-)\w{8}|(?<=\bpid[= ])\d+"
)


class Slot:
    """Not for several threads at once. Its processes start with the first evaluation."""

    def __init__(self, spec: Spec, root: Path) -> None:
        self.spec = spec
        self.root = root.resolve()
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._scratch_link: Path | None = None
        self._unforkable = ""  # what the import leaves behind, if it must be repeated for each candidate

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop()
        remove(self.root)

    def evaluate(
        self,
        files: Mapping[str, str],
        entry: str,
        *,
        seconds: float | None = None,
        cancelled: Callable[[], bool] = lambda: False,
        fresh: bool = False,
        bars: Sequence[float] = (),
    ) -> Outcome:
        """Score one candidate. Raises only if the sandbox cannot be set up as the spec asks.

        `fresh` starts from a new interpreter and a new copy of the folder, and watches what is changed.
        `bars` has the score that each stage must reach.
        """
        if entry not in files or not all(map(_stays_inside, files)):
            return Outcome(error="The candidate's files must have relative names and include its entry.")
        seconds = self.spec.limits.seconds if seconds is None else seconds
        seconds += _WATCH_SECONDS if fresh else 0
        request = {"files": dict(files), "entry": entry, "seconds": seconds, "watched": fresh, "bars": bars}
        try:
            if fresh or self._supervisor is None or self._supervisor.poll() is not None:
                self._start()
            reply = self._ask(request, cancelled)
            if "unforkable" in reply:
                self._unforkable = reply["unforkable"]
                self._start()
                reply = self._ask(request, cancelled)
        except BaseException:
            self._stop()
            raise
        if "result" in reply:
            read = judge_watched if fresh else judge
            takes_text, style = self.spec.takes == "text", self.spec.contract.style
            outcome = read(reply["result"], takes_text=takes_text, clean=self._clean, style=style)
        else:
            outcome = Outcome(error=self._clean(reply["error"]))
        if not reply.get("reusable"):
            self._stop()
        output = _storable(reply.get("output", ""))
        if self._unforkable:
            output = f"[Imported for each candidate, as the import leaves {self._unforkable}.]\n{output}"
        return replace(outcome, output=output, seconds=reply["seconds"])

    def _ask(self, request: dict[str, Any], cancelled: Callable[[], bool]) -> dict[str, Any]:
        assert self._supervisor is not None
        requests, replies = self._supervisor.stdin, self._supervisor.stdout
        assert requests is not None
        assert replies is not None
        began = time.monotonic()
        error = STOPPED
        with contextlib.suppress(BrokenPipeError):
            requests.write(json.dumps(request).encode() + b"\n")
            requests.flush()
        waiter = select.poll()
        waiter.register(replies, select.POLLIN)
        while not waiter.poll(1000):
            if cancelled():
                return {"error": "The evaluation was cancelled.", "seconds": time.monotonic() - began}
            if time.monotonic() - began > 2 * request["seconds"] + _SPARE_SECONDS:
                return {"error": error, "seconds": time.monotonic() - began}
        if (line := replies.readline()).endswith(b"\n"):
            return dict(json.loads(line))
        with contextlib.suppress(OSError):
            error += f" {(self.root / 'supervisor.log').read_text(errors='replace')[-1000:]}"
        return {"error": error.strip(), "seconds": time.monotonic() - began}

    def _start(self) -> None:
        self._stop()
        plan = self._plan()
        remove(self.root)
        self.root.mkdir(mode=0o700, parents=True)
        (self.root / "runner/bin").mkdir(parents=True)
        (self.root / "runner/bin/python").symlink_to(plan.python)  # a system may have only python3
        for name in _RUNNER_FILES:
            shutil.copyfile(Path(__file__).with_name(name), self.root / "runner" / name)
        (self.root / "runner/contract.json").write_text(json.dumps(asdict(self.spec.contract)))
        if len(os.fsencode(plan.scratch)) > _MAX_SCRATCH_NAME:
            self._scratch_link = Path(f"/tmp/skerry-{secrets.token_hex(8)}")
            self._scratch_link.symlink_to(plan.scratch)
            plan = replace(plan, scratch=str(self._scratch_link))
        (self.root / "plan.json").write_text(json.dumps(asdict(plan)))
        with (self.root / "supervisor.log").open("wb") as log:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", "-c", _SUPERVISOR, str(access.SOURCE_ROOT)],
                cwd=self.root,
                env={name: value for name, value in os.environ.items() if name in _SUPERVISOR_VARIABLES},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # it must outlive a kill of the worker's group, to clean up
            )

    def _plan(self) -> Plan:
        spec = self.spec
        kernel = machine.kernel() if spec.confined else machine.Kernel()
        if kernel.lacks:
            raise machine.SandboxUnavailableError(kernel.lacks)
        if not _stays_inside(spec.evaluator):
            raise InvalidArgumentError(f"The evaluator {spec.evaluator} is not in the experiment's folder.")
        # A slot's own folder may lie under a granted path, and holds more than evaluators may see.
        unseen = replace(spec, hidden=(*spec.hidden, self.root), python=spec.python.absolute())
        readable, links = access.readable(unseen) if spec.confined else ([], {})
        return Plan(
            caller=os.getpid(),
            root=str(self.root),
            folder=str(spec.folder.resolve()),
            evaluator=spec.evaluator,
            python=str(unseen.python),
            scratch="/tmp" if kernel.namespaces else str(self.root / "tmp"),
            takes_text=spec.takes == "text",
            # Neither a CUDA context nor macOS's system libraries survive a fork.
            imports_once=sys.platform == "linux" and not (spec.grants.gpu or self._unforkable),
            memory_mb=spec.limits.memory_mb,
            processes=spec.limits.processes,
            file_mb=spec.limits.file_mb,
            output_bytes=spec.limits.output_bytes,
            network=spec.grants.network,
            gpu=spec.grants.gpu,
            landlock=kernel.landlock,
            namespaces=kernel.namespaces,
            readable=readable,
            links=links,
            devices=access.devices(spec),
        )

    def _stop(self) -> None:
        supervisor, self._supervisor = self._supervisor, None
        if supervisor is not None:
            try:
                supervisor.communicate(b"\n", timeout=30)  # an empty request asks it to end
            except subprocess.TimeoutExpired:
                supervisor.kill()
                supervisor.communicate()
        if self._scratch_link is not None:
            self._scratch_link.unlink(missing_ok=True)
            self._scratch_link = None

    def _clean(self, text: str) -> str:
        """Errors and feedback go into prompts, which a seeded run must reproduce."""
        if self._scratch_link:
            text = text.replace(str(self._scratch_link), "/tmp")
        for place, name in (("/work/", ""), ("/work", "."), ("/candidate/", ""), ("/runner/", ""), ("", "")):
            text = text.replace(f"{self.root}{place}", name)
        return _storable(_ACCIDENTS.sub("...", text))


@functools.lru_cache(maxsize=256)
def _stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts and name == _storable(name)


def _storable(text: str) -> str:
    """PostgreSQL takes neither NUL nor a lone surrogate."""
    return text.encode(errors="replace").decode().replace("\0", "\N{REPLACEMENT CHARACTER}")
