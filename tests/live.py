"""A real portal, with its web server, Celery workers and scheduler, driven as a user would."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg

SKERRY = Path(sys.executable).with_name("skerry")


def eventually(read, seconds=90):
    """The first true value of `read()`. The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := read()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return value


@contextlib.contextmanager
def own_database():
    """The variables for a database that no other portal uses."""
    if not (server := os.environ.get("DATABASE_URL")):
        yield {}
        return
    name = f"skerry_test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield {"DATABASE_URL": urlsplit(server)._replace(path=f"/{name}").geturl()}
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Portal:
    def __init__(self, folder, variables):
        self.folder, self.home, self.log = folder, folder / "home", folder / "serve.log"
        self.environment = {**os.environ, **variables, "SKERRY_HOME": str(self.home)}
        self.program = SKERRY
        self.process = None

    def start(self, *options):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [self.program, "serve", "--port", "0", *options],
                env=self.environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        eventually(lambda: "Ctrl-C" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.first_link, self.url = re.search(
            r"((http://[\d.:]+)/sign-in/\S+)", self.log.read_text()
        ).groups()
        headers = {"Authorization": f"Bearer {(self.home / 'token').read_text()}"}
        self.api = httpx.Client(base_url=f"{self.url}/api/v1/", headers=headers, timeout=60, trust_env=False)
        return self

    def processes(self):
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)

    def kill(self):
        """kill -9 of everything."""
        processes = self.processes()
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        eventually(lambda: not alive(processes))

    def close(self):
        if self.process and self.process.poll() is None:
            self.interrupt()
        elif (self.home / "portal.log").exists():
            self.command("stop")  # one that a command started in the background

    def command(self, *arguments, **variables):
        return subprocess.run(
            [self.program, *map(str, arguments)],
            env=self.environment | variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def ask(self, *arguments, **variables):
        """The data of a command that must succeed."""
        done = self.command(*arguments, "--json", **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)["data"]

    def refusal(self, *arguments, **variables):
        """The error document of a command that must fail."""
        done = self.command(*arguments, "--json", **variables)
        assert done.returncode == 1, done.stdout + done.stderr
        return json.loads(done.stdout)

    def get(self, path, **query):
        return checked(self.api.get(path, params=query))

    def post(self, path, **fields):
        return checked(self.api.post(path, json=fields))

    def run_when(self, run, holds):
        return eventually(lambda: (now := self.get(f"runs/{run['id']}/")) and holds(now) and now)

    def ended(self, run):
        return self.run_when(run, lambda now: now["state"] not in ("queued", "running"))

    def candidates(self, run):
        return self.get(f"runs/{run['id']}/candidates/", limit=1000)["results"]


def checked(response):
    assert response.is_success, response.text
    return response.json()


def alive(processes):
    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if is_alive(process)]


@contextlib.contextmanager
def installation(folder):
    """An empty SKERRY_HOME, with nothing running yet."""
    with own_database() as variables, contextlib.closing(Portal(folder, variables)) as portal:
        yield portal
