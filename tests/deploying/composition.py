"""The services of docker-compose.yml as plain processes. Only their addresses and folders differ."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx
import psycopg
import yaml

from tests.conftest import missing
from tests.live import SKERRY, Portal, eventually
from tests.servers import PostgreSQL

ROOT = Path(__file__).resolve().parents[2]
PUBLIC_URL = "https://skerry.test"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def require(program):
    return shutil.which(program) or missing(program)


def check_out(folder):
    (folder / "scripts").mkdir()
    for name in ("docker-compose.yml", "Dockerfile", "scripts/make-env"):
        shutil.copy(ROOT / name, folder / name)
    return folder


def compose_config(folder):
    # `config` needs no engine, and is pointed at none.
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/none"}
    command = [require("docker-compose"), "config"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


class Composition:
    def __init__(self, folder, settings):
        self.folder, self.running = check_out(folder), {}
        subprocess.run([folder / "scripts/make-env"], check=True, capture_output=True)
        with (folder / ".env").open("a") as file:
            file.writelines(f"{name}={value}\n" for name, value in settings.items())
        config = compose_config(folder)
        assert config.returncode == 0, config.stderr
        self.services = yaml.safe_load(config.stdout)["services"]
        self.port, self._postgres_port, self.redis_port = free_ports(3)
        postgres = PostgreSQL.programs() or missing("PostgreSQL")
        self._path = os.pathsep.join(map(str, [SKERRY.parent, postgres, os.environ["PATH"]]))
        require("redis-server")
        self._database_owner = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        self._data = Path(tempfile.mkdtemp(prefix="skerry-compose-"))

    def up(self):
        self.start("redis", "--bind", "127.0.0.1", "--port", self.redis_port)
        self._start_postgres()
        self.start("web")
        self.wait_until_healthy("redis")
        self.portal = self.wait_for_web("web")
        self.start("scheduler")
        self.start("worker")

    def _start_postgres(self):
        """What the image does on its first start, and then the service's command."""
        variables = self.services["postgres"]["environment"]
        user, password = variables["POSTGRES_USER"], variables["POSTGRES_PASSWORD"]
        (self._data / "password").write_text(password)
        if self._database_owner:
            for path in (self._data, self._data / "password"):
                shutil.chown(path, self._database_owner)
        options = ["--auth", "scram-sha-256", "--pwfile", "password", "--encoding", "UTF8", "--no-sync"]
        as_owner = {"user": self._database_owner, "cwd": self._data, "env": self.environment("postgres")}
        subprocess.run(["initdb", "--username", user, *options], check=True, capture_output=True, **as_owner)
        self.start("postgres", "-h", "127.0.0.1", "-k", "", "-c", "fsync=off", **as_owner)
        self.wait_until_healthy("postgres")
        address = {"host": "127.0.0.1", "port": self._postgres_port, "dbname": "postgres"}
        with psycopg.connect(user=user, password=password, autocommit=True, **address) as connection:
            connection.execute(f"CREATE DATABASE {user}")

    def here(self, text):
        places = {
            "@postgres:5432": f"@127.0.0.1:{self._postgres_port}",
            "@redis:6379": f"@127.0.0.1:{self.redis_port}",
            "/srv/files": str(self.folder / "files"),
            "0.0.0.0": "127.0.0.1",
        }
        text = re.sub(r"(^|:)8420\b", rf"\g<1>{self.port}", str(text))
        return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

    def environment(self, service, name=None):
        """As in containers, each has a home of its own and inherits nothing."""
        of_image = dict(re.findall(r"(SKERRY_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
        of_service = {key: self.here(value) for key, value in self.services[service]["environment"].items()}
        of_host = {"PATH": self._path, "SKERRY_HOME": str(self.folder / (name or service))}
        of_host |= {"PGDATA": str(self._data / "data"), "PGPORT": str(self._postgres_port)}
        return of_image | of_service | of_host

    def start(self, service, *more, name=None, settings=(), **options):
        command = [*map(self.here, self.services[service]["command"]), *map(str, more)]
        options = {"cwd": self.folder, "env": self.environment(service, name) | dict(settings), **options}
        name = name or service
        with (self.folder / f"{name}.log").open("a") as log:
            self.running[name] = subprocess.Popen(command, stdout=log, stderr=log, **options)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def run_in(self, service, *command):
        environment = self.environment(service)
        return subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True)

    def is_healthy(self, service):
        kind, program, *arguments = map(self.here, self.services[service]["healthcheck"]["test"])
        assert kind == "CMD"
        port = ["-p", str(self.redis_port)] if service == "redis" else []
        return self.run_in(service, program, *port, *arguments).returncode == 0

    def wait_until_healthy(self, service):
        self.wait(service, lambda: self.is_healthy(service))

    def wait(self, name, condition):
        # A first start runs every migration.
        eventually(lambda: self.running[name].poll() is not None or condition(), seconds=200)
        assert self.running[name].poll() is None, self.log(name)

    def wait_for_web(self, name):
        """A user's command line and API client, with the site administrator's token."""
        self.wait(name, lambda: "Listening" in self.log(name))
        url, token = f"http://127.0.0.1:{self.port}", (self.folder / name / "token").read_text()
        portal = Portal(self.folder, {"SKERRY_URL": url, "SKERRY_TOKEN": token})
        headers = {"Authorization": f"Bearer {token}"}
        portal.api = httpx.Client(base_url=f"{url}/api/v1/", headers=headers, timeout=60, trust_env=False)
        return portal

    def stop_all_but(self, *names):
        stopping = [self.running.pop(name) for name in set(self.running) - set(names)]
        for process in stopping:
            process.terminate()
        return [process.wait(60) for process in stopping]

    def close(self):
        self.stop_all_but("postgres", "redis")
        for server in self.running.values():
            server.send_signal(signal.SIGINT)  # which the postgres image asks for
            server.wait(60)
        shutil.rmtree(self._data)


class TlsProxy(httpx.HTTPTransport):
    """Passes requests for PUBLIC_URL to the web server as a proxy would, and others to where they point."""

    def __init__(self, port, client_address):
        super().__init__(verify=False)
        self._port, self._client_address = port, client_address

    def handle_request(self, request):
        if request.url.host != "127.0.0.1":
            assert request.url.host == httpx.URL(PUBLIC_URL).host
            claimed = request.headers.get_list("X-Forwarded-For")
            headers = request.headers.copy()
            headers["X-Forwarded-Proto"] = request.url.scheme
            headers["X-Forwarded-For"] = ", ".join([*claimed, self._client_address])
            inner = request.url.copy_with(scheme="http", host="127.0.0.1", port=self._port)
            request = httpx.Request(request.method, inner, headers=headers, stream=request.stream)
        return super().handle_request(request)
