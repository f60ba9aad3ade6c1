"""The evaluator on a user's machine. It talks only to the portal, and imports no Django."""

import asyncio
import contextlib
import os
import queue
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from experiments.config import read_config, read_text
from experiments.famou import configs
from experiments.famou.hybrid.loop import Answer, Report, Work, evaluate_until_over
from experiments.folders import Folder
from fleet import sandbox
from fleet.trust.holdout import withhold
from portal.cli.client import Client
from portal.cli.output import notice
from portal.errors import InvalidArgumentError, NetworkError, NotAllowedError
from portal.home import home
from portal.limits import OUTPUT_BYTES


class Bench:
    """Sandboxes over a snapshot of the folder, so that editing it cannot change scores midway."""

    def __init__(self, spec: sandbox.Spec, scratch: Path) -> None:
        self._spec, self._scratch = spec, scratch
        self._idle: queue.SimpleQueue[sandbox.Slot] = queue.SimpleQueue()
        self.stopping = threading.Event()

    def score(self, filename: str, code: str, seconds: float) -> sandbox.Outcome:
        try:
            slot = self._idle.get_nowait()
        except queue.Empty:
            slot = sandbox.Slot(self._spec, Path(tempfile.mkdtemp(dir=self._scratch)))
        try:
            return slot.evaluate({filename: code}, filename, seconds=seconds, cancelled=self.stopping.is_set)
        finally:
            self._idle.put(slot)

    def test(self, filename: str, code: str, seconds: float, timeouts: dict[str, float]) -> sandbox.Outcome:
        outcome = self.score(filename, code, seconds)
        if not outcome.valid:
            notice(outcome.output.rstrip())
        configs.require_valid(outcome)
        notice(configs.describe_test(outcome.score, outcome.seconds, {"timeouts": timeouts}))
        return outcome

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()


@contextlib.contextmanager
def bench_for(folder: Folder, grants: sandbox.Grants) -> Iterator[Bench]:
    config = read_config(folder.files, folder.config_path)
    if config.evaluator not in folder.files:
        raise InvalidArgumentError(f"The folder holds no {config.evaluator}.")
    requirements = read_text(folder.files, "requirements.txt") if "requirements.txt" in folder.files else None
    with tempfile.TemporaryDirectory(prefix="skerry-evaluator-") as scratch:
        snapshot = Path(scratch, "folder")
        for path, file in withhold(folder.files, config.skerry.holdout).items():
            (snapshot / path).parent.mkdir(parents=True, exist_ok=True)
            with file.open() as source, (snapshot / path).open("wb") as copy:
                shutil.copyfileobj(source, copy)
            (snapshot / path).chmod(0o755 if file.executable else 0o644)
        contract = sandbox.Contract(**config.contract(folder.files))
        spec = sandbox.Spec(
            folder=snapshot,
            evaluator=config.evaluator,
            python=sandbox.python_for(
                requirements, home() / "cache" / socket.gethostname() / "environments", contract.packages
            ),
            limits=sandbox.Limits(**config.skerry.limits, output_bytes=OUTPUT_BYTES.value),
            grants=grants,
            confined=os.environ.get("SKERRY_SANDBOX") != "off",
            hidden=(home(),),
            contract=contract,
        )
        with contextlib.closing(Bench(spec, Path(scratch))) as bench:
            yield bench


def send_test(client: Client, run_id: int, outcome: sandbox.Outcome) -> None:
    client.post(f"runs/{run_id}/famou/evaluator/test/", outcome=vars(_shared(outcome)))


def _shared(outcome: sandbox.Outcome) -> sandbox.Outcome:
    """What an evaluator prints may quote the data that must stay here. Famou has no use for it."""
    return replace(outcome, output="")


class LeasedEvaluator:
    def __init__(self, client: Client, run_id: int, bench: Bench) -> None:
        self._client, self._run_id, self._bench = client, run_id, bench
        self._path = f"runs/{run_id}/famou/evaluator/"
        self._in_touch = True

    def run(self, at_once: int | None) -> None:
        """Until the experiment is over. Raises KeyboardInterrupt if told to stop."""
        terms = self._terms = self._lease()
        for number in (signal.SIGTERM, signal.SIGHUP):  # so that the lease is given back
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        try:
            if test := terms["test"]:
                send_test(self._client, self._run_id, self._bench.test(terms["filename"], **test))
            notice(f"Evaluating for run {self._run_id}. A closed terminal or a reclaimed sandbox stops this.")
            asyncio.run(self._loop(at_once or terms["max_concurrent"]))
        finally:
            with contextlib.suppress(NetworkError):  # then it lapses
                self._client.post(f"{self._path}release/", lease=self._terms["lease"])

    async def _loop(self, at_once: int) -> None:
        try:
            await evaluate_until_over(
                lambda report: asyncio.to_thread(self._turn, report), self._score, at_once
            )
        finally:
            self._bench.stopping.set()

    def _lease(self) -> dict[str, Any]:
        terms: dict[str, Any] = self._client.post(f"{self._path}lease/", host=socket.gethostname())
        return terms

    def _turn(self, report: Report) -> Answer:
        try:
            answer = self._client.post(
                f"{self._path}turn/", lease=self._terms["lease"], **report.model_dump()
            )
        except NetworkError as error:
            if self._in_touch:
                notice(f"{error} Trying again.")
            self._in_touch = False
            raise
        except NotAllowedError as error:
            if "lease_lost" not in error.details:
                raise
            self._terms = self._lease()  # after a sleep, say. Refused if another has taken over.
            return self._turn(report)
        self._in_touch = True
        return Answer(**answer)

    async def _score(self, work: Work) -> sandbox.Outcome:
        outcome = await asyncio.to_thread(self._bench.score, self._terms["filename"], work.code, work.seconds)
        notice(f"Scored {outcome.score}" if outcome.valid else f"Invalid: {outcome.error.strip()[-200:]}")
        return _shared(outcome)
