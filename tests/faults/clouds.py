"""The loopback clouds and model, moving by themselves, able to lose replies, and keeping evidence."""

import collections
import contextlib
import itertools
import time

import psutil
from aiohttp import web

from tests.fakes import famou, idea_database
from tests.fakes.magnus_station import MagnusStation
from tests.fakes.model_server import ModelServer
from tests.faults.stacks import UNREADABLE

REASSIGN_SECONDS = 6
STATION_JOB_SECONDS = 15
STATION_IDEAS = 6
TEXT_PROLOGUE = "Name a larger number."


class Model(ModelServer):
    """No two answers are alike, so a text that is recorded twice was doubled."""

    def __init__(self):
        super().__init__(key="sk-harness-0123456789", reply=self._answer, keep_requests=False)
        self.delay, self.answered = 0.6, 0

    def _answer(self, body):
        self.answered += 1
        number = 10 + self.answered
        return str(number) if TEXT_PROLOGUE in str(body["messages"]) else f"```python\nX = {number}\n```"


class Famou(famou.Famou):
    """It takes a name twice, so that a second launch would go through and be seen."""

    def __init__(self, stack):
        super().__init__(autopilot=True)
        self.unique_names, self.credits, self.calls = False, 10**9, collections.deque(maxlen=0)
        self.dropped, self.assignments = 0, 0
        self.rivals = collections.Counter()
        """Requests for tasks from outside the lease, by experiment, the lease's id and the sender."""
        self.overlaps = []
        self._stack = stack
        self._under_way = collections.Counter()
        self._server.RequestHandlerClass = _Witness

    def GetExperiment(self, body):
        experiment = self._find(body)
        if experiment.status == "RUNNING" and not experiment.hybrid:
            experiment.found(f"X = {experiment.iteration}\n", experiment.iteration)
            return experiment.describe()
        return super().GetExperiment(body)

    def AssignEvaluation(self, body):
        """A task of which nothing is heard is given out again, since the reply that held it may be lost."""
        for task in self._find(body).tasks.values():
            unheard = task.assigned_at and not (task.results or task.heartbeats)
            if unheard and task.assigned_at < time.time() - REASSIGN_SECONDS:
                task.assigned_at = None
        return super().AssignEvaluation(body)

    def witness(self, body, port):
        """Compare the process that asks for tasks with the one that holds the experiment's lease."""
        lease = f"famou-evaluator:{body['evaluator'].removeprefix('skerry_')}"
        with contextlib.suppress(*UNREADABLE):
            held = self._stack.rows(f"SELECT id, pid FROM portal_lease WHERE name = '{lease}'")
            if sender := self._sender(port):
                self.assignments += 1
                if held and held[0][1] != sender:
                    self.rivals[body["expId"], held[0][0], sender] += 1
                with self.lock:
                    if self._under_way[body["expId"], sender]:  # two loops in one process
                        self.overlaps.append(body["expId"])
                    self._under_way[body["expId"], sender] += 1
                time.sleep(0.05)
                with self.lock:
                    self._under_way[body["expId"], sender] -= 1

    def _sender(self, port):
        for worker in self._stack.programs("search worker"):
            with contextlib.suppress(psutil.Error):
                if any(link.laddr.port == port for link in worker.net_connections("tcp4")):
                    return worker.pid
        return None

    def drop_replies(self, count):
        with self.lock:
            for action in ("CreateExperiment", "GetExperiment", "GetExcellentSolution", "SubmitResult"):
                self.faults[action] = collections.deque([famou.DROP_REPLY] * count)
            self.faults["AssignEvaluation"] = collections.deque([famou.DROP_REPLY])

    def stop_dropping(self):
        """The next launch still loses its reply, whenever it comes."""
        with self.lock:
            for action, faults in self.faults.items():
                if action != "CreateExperiment":
                    faults.clear()


class _Witness(famou._Handler):
    def _body(self):
        body = super()._body()
        if "AssignEvaluation" in self.path:
            self.server.cloud.witness(body, self.client_address[1])
        return body

    def _hang_up(self):
        self.server.cloud.dropped += 1
        super()._hang_up()


class Station(MagnusStation):
    def __init__(self):
        super().__init__()
        self.requests = collections.deque(maxlen=0)
        self.is_dropping, self.dropped = False, 0
        self._lines = itertools.count()
        self.on_launch = lambda job: vars(job).update(status="Running")
        self._began = {}

    def application(self):
        app = super().application()
        app.middlewares.append(self._meddle)
        return app

    @web.middleware
    async def _meddle(self, request, handler):
        self._advance()
        loses_launch = bool(self.lose) and request.path.endswith("/run")
        reply = await handler(request)
        if loses_launch or (self.is_dropping and request.path.startswith("/api/jobs/")):
            self.dropped += 1
            if request.transport:
                request.transport.close()
        return reply

    def _advance(self):
        for job in self.searches:
            if job.status == "Running":
                job.log += f"line {next(self._lines)}\n"
                if time.monotonic() - self._began.setdefault(job.id, time.monotonic()) > STATION_JOB_SECONDS:
                    idea_database.succeed(self, job, STATION_IDEAS)
