"""A stateful Famou on loopback. It moves only when told to, unless `autopilot` is set."""

import contextlib
import email
import email.policy
import hashlib
import io
import itertools
import json
import socket
import tarfile
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import yaml

from tests.fakes.famou_experiments import CREDITS_PER_ITERATION, CloudExperiment, RefusedError, now

KEY = "bce-v3/test-key-0123456789"
DROP_REPLY, DROP_REQUEST = "drop the reply", "drop the request"


@dataclass
class Call:
    action: str
    body: dict
    at: float = field(default_factory=time.time)


class Famou:
    def __init__(self, autopilot=False, key=KEY):
        self.autopilot, self.key = autopilot, key
        self.credits = 100_000
        self.unique_names = True
        self.experiments, self.packages, self.files = {}, {}, {}
        self.calls, self.downloads = [], []
        self.faults = defaultdict(deque)
        self.extras = {}
        """By action, fields to put over a reply's data."""
        self.files_need_key = False
        self.lock = threading.Lock()
        self._ids = itertools.count(1)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.cloud = self
        self.url = self.files_url = f"http://127.0.0.1:{self._server.server_port}"
        self.closed = False

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closed = True
        self._server.shutdown()
        self._server.server_close()

    @property
    def variables(self):
        return {"FAMOU_API_URL": self.url, "FAMOU_API_KEY": self.key}

    @property
    def only(self):
        [experiment] = self.experiments.values()
        return experiment

    def fail(self, action, *faults):
        """Spoil the next calls: with an HTTP status, an error code, DROP_REPLY or DROP_REQUEST."""
        self.faults[action].extend(faults)

    def made(self, action):
        return [call for call in self.calls if call.action == action]

    def publish(self, content, media_type="text/plain"):
        name = f"/files/{next(self._ids)}"
        self.files[name] = (content if isinstance(content, bytes) else content.encode(), media_type)
        return self.files_url + name

    def start_elsewhere(self, name, config="evolve_config: {max_iterations: 10}\n", status="RUNNING"):
        file_id = f"file-{next(self._ids)}"
        self.packages[file_id] = {"config.yaml": config.encode(), "prompt.md": b"Go.", "init.py": b"x = 1\n"}
        experiment = self.experiments[self.CreateExperiment({"name": name, "fileId": file_id})["expId"]]
        experiment.status = status
        return experiment

    def _find(self, body):
        if body.get("expId") not in self.experiments:
            raise RefusedError("GetExperimentInfoFailed", "experiment not found")
        return self.experiments[body["expId"]]

    # One method for each of the protocol's actions, under its name.

    def Login(self, body):
        return {"userId": "u-1", "userName": "Ada"}

    def account_info(self, body):
        entry = {"planName": "Enterprise", "total": 200_000, "remain": self.credits, "expireAt": "2099-01-31"}
        gift = {"planName": "新手礼包", "total": 500, "remain": 0, "expireAt": "2099-03-01T08:00:00Z"}
        return self.Login(body) | {
            "subscriptionPlan": "Enterprise",
            "dailyCredit": 300,
            "rechargeUrl": {"ws": f"{self.url}/recharge", "wa": ""},
            "creditsBreakdown": {"subscription": entry, "package": [], "gifted": [gift]},
        }

    def withholding_fee(self, body):
        if "expId" in body:
            experiment = self._find(body)
            iterations = self._budget(experiment.checked) - experiment.max_iterations
        else:
            iterations = yaml.safe_load(body["config"])["evolve_config"]["max_iterations"]
        cost = iterations * CREDITS_PER_ITERATION
        return {
            "estimatedCost": cost,
            "availableCredits": self.credits,
            "rechargeUrl": f"{self.url}/recharge",
        }

    def _budget(self, file_id):
        return yaml.safe_load(self.packages[file_id]["config.yaml"])["evolve_config"]["max_iterations"]

    def CreateFile(self, body):
        with tarfile.open(fileobj=io.BytesIO(body["file"]), mode="r:gz") as tar:
            files = {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}
        file_id = f"file-{next(self._ids)}"
        self.packages[file_id] = self.packages.get(body.get("fileId", b"").decode(), {}) | files
        return self.GetFile({"fileId": file_id})

    UpdateFile = CreateFile

    def GetFile(self, body):
        if body["fileId"] not in self.packages:
            raise RefusedError("ExperimentFilesNotFound", "no such package")
        files = [
            {"filename": path, "path": path, "size": len(data), "hashCode": hashlib.md5(data).hexdigest()}
            for path, data in self.packages[body["fileId"]].items()
        ]
        return {"fileId": body["fileId"], "files": files, "createTime": now()}

    def CreateExperiment(self, body):
        if self.unique_names and any(each.name == body["name"] for each in self.experiments.values()):
            raise RefusedError("StartExperimentTaskNameExist", "the name is taken")
        config = yaml.safe_load(self.packages[body["fileId"]]["config.yaml"])
        experiment = CloudExperiment(self, f"exp-{next(self._ids)}", body["name"], body["fileId"], config)
        self.experiments[experiment.id] = experiment
        experiment.extend(config["evolve_config"]["max_iterations"])
        return experiment.describe()

    def GetExperiment(self, body):
        experiment = self._find(body)
        if self.autopilot:
            experiment.drift()
        return experiment.describe()

    def ListExperiments(self, body):
        return [each.summary() for each in self.experiments.values()]

    def PauseExperiment(self, body):
        return self._find(body).move("PAUSING", "RUNNING")

    def ContinueExperiment(self, body):
        experiment = self._find(body)
        experiment.move("RUNNING", "COMPLETED" if "iterations" in body else "PAUSED")
        experiment.extend(body.get("iterations", 0))
        return experiment.describe()

    def CancelExperiment(self, body):
        return self._find(body).move("CANCELLED")

    def DeleteExperiment(self, body):
        experiment = self.experiments.pop(self._find(body).id)
        del self.packages[experiment.file_id]
        return experiment.move("CANCELLED")

    def UpdateExperiment(self, body):
        experiment = self._find(body)
        if body["subAction"] == "startCheckConfig":
            experiment.checked = body["fileId"]
        elif body["subAction"] == "enableConfig":
            experiment.file_id = experiment.checked
            experiment.extend(self._budget(experiment.file_id) - experiment.max_iterations)
        return {"checkId": f"check-{experiment.checked}", "status": "COMPLETED"}

    def GetExcellentSolution(self, body):
        rows = self._find(body).leaderboard()
        return rows[body["rank"] :][:1] if "rank" in body else rows[: body.get("top", 1)]

    def GetReport(self, body):
        return {"url": self._find(body).report_url}

    def AssignEvaluation(self, body):
        tasks = self._find(body).assign(body.get("maxCount", 1))
        return {"evaluator": body.get("evaluator"), "evaluations": tasks}

    def GetEvaluation(self, body):
        task = self._find(body).tasks[body["evaluationId"]]
        return {"evaluationId": task.id, "status": task.results[0]["status"] if task.results else "RUNNING"}

    def SubmitResult(self, body):
        for evaluator in body["evaluators"]:
            for entry in evaluator["evalutionInfo"]:
                self._find(entry).receive(entry)
        return []


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        with contextlib.suppress(ConnectionError):
            raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        cloud, key = self.server.cloud, self.headers["x-famou-authorization"]
        cloud.downloads.append((self.path, key))
        if cloud.files_need_key and key != cloud.key:
            return self._send(401, b"")
        return self._send(200, *cloud.files[self.path]) if self.path in cloud.files else self._send(404, b"")

    def do_POST(self):
        cloud, url = self.server.cloud, urlsplit(self.path)
        action = parse_qs(url.query).get("Action", [url.path.rpartition("/")[2]])[0]
        body = self._body()
        with cloud.lock:
            cloud.calls.append(Call(action, body))
            fault = cloud.faults[action].popleft() if cloud.faults[action] else None
            key = self.headers["x-famou-authorization"]
            if fault == 401 or key != cloud.key:
                return self._envelope(401, code="InvalidAPIKey", message=f"{key} is not a valid key")
            if isinstance(fault, int):
                return self._send(fault, b"Try later")
            if fault == DROP_REQUEST:
                return self._hang_up()
            try:
                if fault not in (None, DROP_REPLY):
                    raise RefusedError(fault, "refused, as the test asked")
                data = cloud._find(body) if action == "GetLogs" else getattr(cloud, action)(body)
            except RefusedError as refusal:
                return self._envelope(200, code=refusal.args[0], message=refusal.args[1], data=None)
        if fault == DROP_REPLY:
            return self._hang_up()
        if action == "GetLogs":
            return self._stream(data, body.get("playback", 10))
        return self._envelope(
            200, code="Succeed", data=data | cloud.extras[action] if action in cloud.extras else data
        )

    def _body(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.headers["Content-Type"].startswith("multipart"):
            return json.loads(content)
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + content, policy=email.policy.HTTP).iter_parts()
        return {p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in parts}

    def _stream(self, experiment, playback):
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        self.connection.settimeout(0.5)
        cloud, sent = self.server.cloud, max(0, len(experiment.log) - min(playback, 5000))
        while not cloud.closed:
            over, lines = experiment.is_over, experiment.log[sent:]
            for text in lines + [""] * over:
                sent += 1
                line = {"line_number": sent, "log": text, "is_end": not text}
                self.wfile.write(f"data: {json.dumps({'code': 0, 'msg': '', 'data': line})}\n\n".encode())
            if over:
                return
            with contextlib.suppress(TimeoutError):
                self.connection.recv(1)  # returns only when the client hangs up
                return

    def _hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def _envelope(self, status, **fields):
        self._send(status, json.dumps({"requestId": "request-1", **fields}).encode(), "application/json")

    def _send(self, status, content, media_type="text/plain"):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
