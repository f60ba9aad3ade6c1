"""A Magnus station on loopback. It speaks the protocol; a test says what each job does.

Evaluator blueprints that were saved through the API really run, as plain processes.
"""

import asyncio
import os
import secrets
import subprocess
import sys
import tempfile
import typing
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from aiohttp import web

from tests.fakes.loopback import LoopbackServer

USER = {"id": "1e8114a21a7bed46", "name": "alice", "avatar_url": None, "email": None, "is_admin": False}
PAGE_BYTES, STRIDE = 204_800, 143_360
TEXTS = ("entry_command", "system_entry_command", "result", "action")
KINDS = {"text": "str", "number": "int", "float": "float", "file_secret": "FileSecret"}


def parameter(key, kind="text", **changes):
    unset = ["default", "description", "scope", "min", "max", "placeholder", "min_lines", "options"]
    unset += ["color", "border_color"]
    off = ["allow_empty", "is_optional", "is_list", "is_item_optional", "multi_line"]
    return (
        dict.fromkeys(unset) | dict.fromkeys(off, False) | {"key": key, "label": key, "type": kind} | changes
    )


def search_schema():
    return [
        *map(parameter, ["evaluator_blueprint_id", "prologue", "epilogue"]),
        parameter("api_keys", "file_secret"),
        parameter("models", is_list=True),
        parameter("output"),
        parameter("model_temperatures", "float", is_list=True, is_optional=True),
        parameter("system_prompt", default="Be an expert."),
        parameter("islands", "number", default=3, min=1.0, max=20.0),
        parameter("cycles", "number", default=5, min=1.0, max=100.0),
        parameter("interactions", "number", default=10, min=1.0, max=100.0),
        parameter("initial_ideas", is_optional=True),
    ]


def now():
    return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="microseconds")


def refusal(status, detail):
    return web.json_response({"detail": detail}, status=status)


class MagnusStation(LoopbackServer):
    """`on_launch(job)` runs as a search is accepted. `lose` holds what to drop next: "request" or "reply"."""

    def __init__(self, token="station-token-0123456789"):
        self.token = token
        self.blueprints, self.jobs, self.files = {}, {}, {}
        self.requests, self.lose = [], []
        self.longest_expiry = 1440
        self.is_down = False  # behind a proxy, which then knows no such address
        self.on_launch = lambda job: None
        self.add_blueprint("ideasearch", "IdeaSearch", search_schema())
        self.add_blueprint("pi-eval", "Pi evaluator")

    def application(self):
        app = web.Application(middlewares=[self._admit], client_max_size=64 * 2**20)
        app.router.add_get("/api/blueprints", self._list_blueprints)
        app.router.add_post("/api/blueprints", self._save_blueprint)
        app.router.add_get("/api/blueprints/{id}{part:(/schema)?}", self._blueprint)
        app.router.add_post("/api/blueprints/{id}/run", self._launch)
        app.router.add_get("/api/jobs", self._list_jobs)
        app.router.add_route("*", "/api/jobs/{id}{part:(/result|/action|/logs|/terminate)?}", self._job)
        app.router.add_post("/api/files/upload", self._upload)
        app.router.add_get("/api/files/download/{token}", self._download)
        return app

    @property
    def url(self):
        return self.address

    @property
    def searches(self):
        return [job for job in self.jobs.values() if job.task_name == "[Blueprint] IdeaSearch"]

    def add_blueprint(self, name, title, schema=None, code="", description=""):
        self.blueprints[name] = SimpleNamespace(
            id=name, title=title, description=description, code=code, schema=schema or [parameter("idea")]
        )

    def add_job(self, task_name, **fields):
        job = SimpleNamespace(id=secrets.token_hex(8), task_name=task_name, created_at=now(), log="")
        vars(job).update(
            {
                "status": "Preparing",
                "entry_command": "",
                "system_entry_command": "",
                "result": None,
                "action": None,
            }
            | fields
        )
        self.jobs[job.id] = job
        return job

    def keep(self, content, name, downloads=1):
        token = f"{7000 + len(self.files)}-calm-boat-fire"
        self.files[token] = SimpleNamespace(content=content, name=name, downloads=downloads)
        return f"magnus-secret:{token}"

    def succeed(self, job, *, archive, log, result):
        secret = self.keep(archive, "database.tar.gz")
        job.log, job.result = log, result
        job.action, job.status = f"magnus receive {secret} --output 'database'\n", "Success"

    @web.middleware
    async def _admit(self, request, handler):
        self.requests.append((request.method, request.path))
        if self.is_down:
            return web.Response(status=404, text="404 page not found")
        is_public = request.path.startswith("/api/files/download/")
        if not is_public and request.headers.get("Authorization") != f"Bearer {self.token}":
            return refusal(401, "Invalid token")
        return await handler(request)

    def _about(self, blueprint):
        shown = {name: getattr(blueprint, name) for name in ("id", "title", "description")}
        return shown | {"user_id": USER["id"], "updated_at": now(), "user": USER, "can_manage": True}

    def _page(self, request, rows, *searched):
        wanted = request.query.get("search", "").lower()
        rows = [row for row in rows if any(wanted in row[name].lower() for name in searched)]
        skip, limit = int(request.query.get("skip", 0)), int(request.query.get("limit", 20))
        return web.json_response({"total": len(rows), "items": rows[skip : skip + limit]})

    async def _list_blueprints(self, request):
        return self._page(request, map(self._about, self.blueprints.values()), "id", "title", "description")

    async def _blueprint(self, request):
        if not (found := self.blueprints.get(request.match_info["id"])):
            return refusal(404, "Blueprint not found")
        return web.json_response(
            found.schema if request.match_info["part"] else self._about(found) | {"code": found.code}
        )

    async def _save_blueprint(self, request):
        body = await request.json()
        if lacking := [name for name in ("id", "title", "description", "code") if name not in body]:
            problem = {"type": "missing", "msg": "Field required", "input": body}
            return refusal(422, [problem | {"loc": ["body", name]} for name in lacking])
        try:
            compile(body["code"], "<string>", "exec")
        except SyntaxError as error:
            return refusal(400, f"Syntax Error in Blueprint: {error}")
        self.add_blueprint(body["id"], body["title"], code=body["code"], description=body["description"])
        return web.json_response(self._about(self.blueprints[body["id"]]) | {"code": body["code"]})

    async def _launch(self, request):
        lost = self.lose.pop(0) if self.lose else None
        if lost == "request":
            return refusal(502, "Bad gateway")
        if not (blueprint := self.blueprints.get(request.match_info["id"])):
            return refusal(404, "Blueprint not found")
        body = await request.json()
        given = body["parameters"]
        if problem := _misfit(given, blueprint.schema):
            return refusal(400, problem)
        command = f"'{given.get('api_keys')}' --output '{given.get('output')}' "
        command += given.get("idea", "").encode().hex()
        if len(command) > 2**20:
            return refusal(413, f"job field 'entry_command' is {len(command)} bytes, over the limit.")
        job = self.add_job(f"[Blueprint] {blueprint.title}", entry_command=command, request=body)
        if blueprint.code:
            await asyncio.to_thread(_run, blueprint.code, given, job)
        else:
            self.on_launch(job)
        if lost:
            request.transport.close()
        return web.json_response({"job_id": job.id})

    def _describe(self, job):
        unused = ["description", "branch", "commit_sha", "time_limit", "slurm_job_id", "start_time"]
        words = "namespace repo_name container_image gpu_type memory_demand ephemeral_storage runner job_type"
        return {
            **dict.fromkeys(unused),
            **dict.fromkeys(words.split(), "x"),
            "gpu_count": 0,
            "cpu_count": 4,
            "user_id": USER["id"],
            "user": USER,
            "is_releasing": False,
            **{name: value for name, value in vars(job).items() if name not in ("log", "request")},
        }

    async def _list_jobs(self, request):
        rows = [self._describe(job) for job in reversed(self.jobs.values())]
        return self._page(
            request, [{k: v for k, v in row.items() if k not in TEXTS} for row in rows], "task_name", "id"
        )

    async def _job(self, request):
        if not (job := self.jobs.get(request.match_info["id"])):
            return refusal(404, "Job not found")
        match request.method, request.match_info["part"][1:]:
            case "GET", "":
                return web.json_response(self._describe(job))
            case "GET", "logs":
                return web.json_response(_log_page(job.log, int(request.query.get("page", -1))))
            case "GET", "result" | "action" as part:
                return web.json_response(getattr(job, part))
            case "POST", "terminate":
                job.status = "Terminated"
                return web.json_response({"message": "Job terminated", "status": job.status})
        return refusal(405, "Method Not Allowed")

    async def _upload(self, request):
        form = await request.post()
        if int(form.get("expire_minutes", 60)) > self.longest_expiry:
            return refusal(400, f"expire_minutes exceeds maximum allowed ({self.longest_expiry} min)")
        with form["file"].file as file:
            secret = self.keep(file.read(), form["file"].filename, float(form.get("max_downloads", "inf")))
        return web.json_response({"file_secret": secret})

    async def _download(self, request):
        file = self.files.get(request.match_info["token"])
        if not (file and file.downloads):
            return refusal(404, "File not found or expired")
        file.downloads -= 1
        headers = {
            "content-disposition": f'attachment; filename="{file.name}"',
            "content-type": "application/json",
        }
        if file.name.endswith(".tar.gz"):
            headers |= {"x-magnus-directory": "true", "content-type": "application/x-tar"}
        return web.Response(body=file.content, headers=headers | {"accept-ranges": "bytes", "vary": "Origin"})


def _misfit(given, schema):
    """Like the real station, it checks names and types but not bounds."""
    if unknown := sorted(given.keys() - {entry["key"] for entry in schema}):
        signature = ", ".join(f"{entry['key']}: {KINDS[entry['type']]}" for entry in schema)
        return f"Unknown parameter(s): {', '.join(unknown)}\nExpected signature: blueprint({signature})"
    for entry in schema:
        key, start = entry["key"], f"Parameter '{entry['key']}': expected {KINDS[entry['type']]}"
        if key not in given and entry["default"] is None and not entry["is_optional"]:
            return f"{start}, Field required"
        if entry["type"] == "file_secret" and not given[key].startswith("magnus-secret:"):
            return f"{start}, Value error, FileSecret must start with 'magnus-secret:'"
    return None


def _log_page(log, wanted):
    data = (log or "Preparing resources...\n").encode()
    total = max(0, -(-(len(data) - PAGE_BYTES) // STRIDE)) + 1
    page = wanted if 0 <= wanted < total else total - 1
    text = data[page * STRIDE :][:PAGE_BYTES].decode(errors="replace")
    return {"logs": text, "page": page, "total_pages": total}


def _run(code, given, job):
    submitted = {}
    names = {
        "Annotated": typing.Annotated,
        "JobType": SimpleNamespace(A2="A2"),
        "submit_job": submitted.update,
    }
    exec(code, names := names | {"__builtins__": {"str": str}})
    names["blueprint"](**given)
    with tempfile.TemporaryDirectory() as folder:
        result, path = Path(folder, "result"), f"{Path(sys.executable).parent}:{os.defpath}"
        variables = {"PATH": path, "MAGNUS_RESULT": str(result), "MAGNUS_TOKEN": "the-launcher's"}
        done = subprocess.run(
            ["sh"],
            input=submitted["entry_command"],
            env=variables,
            cwd=folder,
            capture_output=True,
            text=True,
        )
        job.entry_command, job.log = submitted["entry_command"], done.stdout + done.stderr
        job.result = result.read_text() if result.exists() else None
        job.status = "Failed" if done.returncode else "Success"
