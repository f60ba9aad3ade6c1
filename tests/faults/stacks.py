"""The installation under test: `skerry serve` and a second `skerry worker`, on either stack."""

import codecs
import contextlib
import ctypes
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
import uuid

import httpx
import psutil
import psycopg

from fleet.sandbox.machine import kernel
from tests.live import SKERRY, alive, eventually
from tests.servers import PostgreSQL, Redis, free_port

DISK_MB = 600
PR_SET_CHILD_SUBREAPER = 36
FOREIGN = ("SKERRY_", "OPENAI_", "FAMOU_", "MAGNUS_", "DATABASE_URL", "REDIS_URL")
UNREADABLE = (sqlite3.OperationalError, psycopg.OperationalError)


def send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def family(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


class Stack:
    """The home and the database are on `disk`. Logs are beside it, so that a full disk hides nothing."""

    def __init__(self, folder):
        self.folder, self.disk, self.home = folder, folder / "disk", folder / "disk" / "home"
        self.servers, self.units = [], {}
        self._port = free_port()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        self.environment |= {
            "SKERRY_HOME": str(self.home),
            "SKERRY_EVALUATION_SLOTS": "2",
            "SKERRY_FAMOU_POLL_SECONDS": "2",
            "SKERRY_MAGNUS_POLL_SECONDS": "2",
            "SKERRY_SANDBOX": "off" if kernel().lacks else "on",
        }

    @contextlib.contextmanager
    def running(self):
        # Orphans then become this process's children, which is how they are found, and known to be its own.
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        with contextlib.ExitStack() as undo:
            self._mount(undo)
            self._start_servers(undo)
            undo.callback(self._end_the_rest)
            self.api = httpx.Client(
                base_url=f"http://127.0.0.1:{self._port}/api/v1/", timeout=20, trust_env=False
            )
            self.start("serve")
            eventually(self.answers)
            self.api.headers["Authorization"] = f"Bearer {(self.home / 'token').read_text()}"
            self.start("worker")
            eventually(lambda: len(self.programs("search worker")) == 2)
            yield self

    def _mount(self, undo):
        self.disk.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_MB}m,mode=755", "skerry-faults", self.disk]
        self.has_small_disk = subprocess.run(mount, capture_output=True).returncode == 0
        if self.has_small_disk:
            undo.callback(subprocess.run, ["umount", "--lazy", self.disk])

    def _start_servers(self, undo):
        pass

    def _end_the_rest(self):
        send([*self.processes(), *self.orphans()], signal.SIGKILL)

    def start(self, unit):
        options = ["--port", str(self._port)] if unit == "serve" else []
        with (self.folder / f"{unit}.log").open("a") as log:
            self.units[unit] = psutil.Popen(
                [SKERRY, unit, *options],
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill_units(self, names, *, whole):
        """With `whole`, every process of them at once, as in a power cut. Otherwise their supervisors."""
        units = [self.units[name] for name in names]
        doomed = [member for unit in units for member in family(unit)] if whole else units
        send(doomed, signal.SIGKILL)
        eventually(lambda: not alive(doomed))
        for name in names:
            self.units[name].wait()
            self.start(name)

    def stop(self):
        send(self.units.values(), signal.SIGTERM)
        for unit in self.units.values():
            unit.wait(120)

    def answers(self):
        with contextlib.suppress(httpx.TransportError):
            return self.api.get("runs/", timeout=2).status_code < 500

    def processes(self):
        return [member for unit in self.units.values() for member in family(unit)]

    def programs(self, name):
        """The supervisors' children of that name."""
        found = []
        for unit in alive(self.units.values()):
            for child in alive(unit.children()):
                with contextlib.suppress(psutil.NoSuchProcess):
                    found += [child] * (child.name() == name)
        return found

    def orphans(self):
        started = {each.pid for each in (*self.units.values(), *(server.process for server in self.servers))}
        adopted = [child for child in psutil.Process().children() if child.pid not in started]
        for child in adopted:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child.pid, os.WNOHANG)
        return alive([member for child in adopted for member in family(child)])

    def rows(self, sql):
        """Straight from the database, by a connection that does not outlast the query."""
        with contextlib.closing(self._connect()) as database:
            return database.execute(sql).fetchall()

    def mend(self):
        """Start the servers that a full disk has stopped."""
        for server in self.servers:
            server.start()


class Embedded(Stack):
    has_broker_server = False

    def _connect(self):
        return sqlite3.connect(f"file:{self.home}/db.sqlite3?mode=ro", uri=True, timeout=1)

    def restart_database(self, rng):
        """SQLite lives in its users, so all of them die, and the next must recover its log."""
        self.kill_units(list(self.units), whole=True)

    def empty_broker(self):
        for message in self.home.glob("broker/*/*.msg"):
            message.unlink(missing_ok=True)

    def repeat_messages(self, seconds):
        broker, repeated, deadline = self.home / "broker", 0, time.monotonic() + seconds
        seen = {message.name for message in broker.glob("delivered/*")}
        while time.monotonic() < deadline:
            for message in broker.glob("delivered/*"):
                if message.name not in seen:
                    for _ in range(2):
                        seen.add(name := f"{time.time_ns()}_{uuid.uuid4()}{''.join(message.suffixes)}")
                        shutil.copyfile(message, broker / "copy")
                        (broker / "copy").rename(broker / "waiting" / name)
                    seen.add(message.name)
                    repeated += 1
            time.sleep(0.1)
        return repeated


class Shared(Stack):
    has_broker_server = True

    def _start_servers(self, undo):
        self.folder.chmod(0o711)  # PostgreSQL may run as another user
        self.database = undo.enter_context(PostgreSQL(self.disk / "postgres", self.folder / "postgres.log"))
        self.broker = undo.enter_context(Redis(self.folder / "redis.log"))
        self.servers = [self.database, self.broker]
        self.environment |= {"DATABASE_URL": self.database.url, "REDIS_URL": self.broker.url}

    def _connect(self):
        return psycopg.connect(self.database.url, autocommit=True)

    def restart_database(self, rng):
        self.database.stop(rng.choice([signal.SIGINT, signal.SIGQUIT]))  # an orderly stop, or a crash
        time.sleep(rng.uniform(0, 3))
        self.database.start()

    def restart_broker(self, rng):
        self.broker.stop(signal.SIGKILL)
        time.sleep(rng.uniform(0, 3))
        self.broker.start()

    def empty_broker(self):
        with self.broker.client() as client:
            client.flushall()

    def repeat_messages(self, seconds):
        seen, deadline = set(), time.monotonic() + seconds
        with (
            socket.create_connection(("127.0.0.1", self.broker.port), timeout=60) as tap,
            tap.makefile("rb") as commands,
            self.broker.client() as client,
        ):
            tap.sendall(b"MONITOR\r\n")
            for line in commands:
                if time.monotonic() > deadline:
                    break
                if (push := re.search(rb'\] "LPUSH" "(.*?)" "(.*)"', line)) and push[2] not in seen:
                    seen.add(push[2])
                    queue, message = (codecs.escape_decode(part)[0] for part in push.groups())
                    for _ in range(2):
                        client.lpush(queue, message)
        return len(seen)


STACKS = {"embedded": Embedded, "shared": Shared}
