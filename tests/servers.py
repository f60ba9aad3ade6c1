"""A PostgreSQL and a Redis of the caller's own, on loopback, that can be stopped and started again."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import psycopg
import redis

from tests.live import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    process = None

    def __init__(self, log):
        self.port, self._log = free_port(), log

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        """Does nothing if it is up. Like an init system, it tries again if the server gives up."""
        eventually(self._start_once)

    def _start_once(self):
        if not self.process or self.process.poll() is not None:
            with self._log.open("a") as log:
                self.process = self._spawn(stdout=log, stderr=log, cwd="/", start_new_session=True)
        with contextlib.suppress(psycopg.OperationalError, redis.ConnectionError):
            return self._answers()

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        self.process.wait()


class PostgreSQL(Server):
    def __init__(self, folder, log):
        super().__init__(log)
        self.url = f"postgres://skerry@127.0.0.1:{self.port}/postgres"
        self._folder = folder
        self._user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        folder.mkdir(mode=0o700)
        if self._user:
            shutil.chown(folder, self._user)
        options = ["--username", "skerry", "--auth", "trust", "--encoding", "UTF8", "--no-sync"]
        command = [self.programs() / "initdb", *options, folder]
        subprocess.run(command, user=self._user, cwd="/", check=True, capture_output=True)

    @staticmethod
    def programs():
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        return next((Path(program).resolve().parent for program in found if program), None)

    def _spawn(self, **options):
        where = ["-D", self._folder, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        sizes = ["-c", "max_connections=200", "-c", "max_wal_size=96MB", "-c", "min_wal_size=32MB"]
        return subprocess.Popen([self.programs() / "postgres", *where, *sizes], user=self._user, **options)

    def _answers(self):
        psycopg.connect(self.url).close()
        return True


class Redis(Server):
    """It keeps nothing on disk, so a restart empties it."""

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def client(self):
        return redis.Redis("127.0.0.1", self.port)

    def _spawn(self, **options):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return subprocess.Popen([*command, "--dir", self._log.parent], **options)

    def _answers(self):
        with self.client() as client:
            return client.ping()
