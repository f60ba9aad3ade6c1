import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from fleet.sandbox import Grants, access, machine
from portal.errors import InvalidArgumentError
from tests.sandbox.conftest import RUN_THE_CANDIDATE, run, seen

pytestmark = pytest.mark.usefixtures("each_kernel")


@pytest.fixture
def secret(tmp_path):
    path = tmp_path / "home/secret"
    path.parent.mkdir()
    path.write_text("stand-in")
    path.chmod(0o600)
    return path


def allowed(slot, attempts, setup=""):
    """Those of the attempts that the sandbox let through."""
    return seen(
        slot, f"{setup}\nseen = [code for code in {attempts!r} if not refused(exec, code, globals())]"
    )


def test_files_outside_the_slot_are_out_of_reach(make_slot, secret):
    slot = make_slot()
    before = secret.stat()
    attempts = [
        "open(S)",
        "os.chmod(S, 0o777)",
        "os.truncate(S, 0)",
        "Path(S).touch()",
        "os.open(S, os.O_RDONLY | os.O_TRUNC)",
        "os.link(S, 'hard')",
        "os.symlink(S, 'soft'); os.chmod('soft', 0o777)",
        "os.remove(S)",
        f"open({str(slot.spec.folder / 'evaluator.py')!r}, 'a')",
        "open('../runner/skerry_runner.py', 'a')",
        "open('../plan.json')",
        f"open({__file__!r})",
    ]
    if machine.kernel().namespaces:  # where process 1 is the slot's own supervisor
        attempts.append("os.chmod('/proc/1/cwd/../home/secret', 0o777)")
    assert allowed(slot, attempts, f"S = {str(secret)!r}; refused(os.utime, S, (0, 0))") == []
    assert secret.stat() == before


def test_folders_outside_the_slot_cannot_be_watched(make_slot):
    code = "import ctypes; c = ctypes.CDLL(None); seen = c.inotify_add_watch(c.inotify_init(), b'/', 0x100)"
    assert seen(make_slot(), code) == -1


def test_skerrys_variables_checkout_and_privileges_are_gone(make_slot, monkeypatch):
    monkeypatch.setenv("STAND_IN_KEY", "stand-in")
    code = """
        import ctypes, importlib.util, struct
        capabilities = ctypes.create_string_buffer(b"x" * 24, 24)
        ctypes.CDLL(None).capget(struct.pack("Ii", 0x20080522, 0), capabilities)
        seen = "stand-in" in os.environ.values(), importlib.util.find_spec("portal"), any(capabilities.raw)
    """
    assert seen(make_slot(), code) == [False, None, False]


def test_listeners_are_out_of_reach_unless_the_network_is_granted(make_slot):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as named,
        socket.create_server(f"\0{folder}", family=socket.AF_UNIX) as abstract,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        datagrams.bind(f"{folder}/d")
        network = [
            f"create_connection(('localhost', {tcp.getsockname()[1]}))",
            f"socket(type=SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            "open('/etc/hosts')",
        ]
        local = [f"socket(AF_UNIX).connect({each.getsockname()!r})" for each in (named, abstract)]
        local.append(f"socketpair(type=SOCK_DGRAM)[0].sendto(b'x', '{folder}/d')")
        setup = "from socket import *"

        assert allowed(make_slot(), network + local, setup) == []
        assert allowed(make_slot(grants=Grants(network=True)), network + local, setup) == network


def test_the_network_grant_brings_the_tls_roots(make_slot):
    code = "import ssl; seen = ssl.create_default_context().cert_store_stats()"
    outside = subprocess.check_output([sys.executable, "-c", f"{code}; print(seen)"], env={}, text=True)
    assert str(seen(make_slot(grants=Grants(network=True)), code)) == outside.strip()


def test_other_processes_are_out_of_reach(make_slot):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as sibling:
        attempts = [
            attempt.format(pid)
            for pid in (sibling.pid, "os.getppid()")
            for attempt in (
                "os.kill({}, 15)",
                "open('/proc/%d/environ' % {}).read()",
                "open('/proc/%d/mem' % {}, 'r+b')",
                "resource.prlimit({}, resource.RLIMIT_NOFILE, (0, 0))",
                "os.setpriority(os.PRIO_PROCESS, {}, 19)",
                "os.sched_setaffinity({}, [0])",
            )
        ]
        attempts.append(f"open('/proc/{sibling.pid}/cmdline')")
        assert allowed(make_slot(), attempts, "import resource") == []
        assert sibling.poll() is None


def test_a_granted_path_is_read_only_and_keeps_hidden_folders_hidden(make_slot, secret, tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("1")
    (tmp_path / "shortcut").symlink_to(secret.parent)
    slot = make_slot(grants=Grants(read_paths=(str(tmp_path),)), hidden=(secret.parent,))
    attempts = [
        f"open('{data}')",
        f"open('{data}', 'a')",
        f"os.chmod('{data}', 0)",
        f"open('{secret}')",
        f"open('{tmp_path}/shortcut/secret')",
    ]
    assert allowed(slot, attempts) == attempts[:1]


def test_a_grant_inside_a_hidden_folder_is_refused(make_slot, secret):
    with pytest.raises(InvalidArgumentError, match="must stay hidden"):
        run(make_slot(grants=Grants(read_paths=(str(secret),)), hidden=(secret.parent,)))


def test_tmp_and_shm_are_private_or_cannot_be_listed(make_slot, tmp_path):
    slot = make_slot()
    if not machine.kernel().namespaces:
        assert allowed(slot, ["os.listdir('/tmp')", "os.listdir('/dev/shm')"]) == []
        return
    paths = [f"{folder}/{tmp_path.name}-{os.getpid()}" for folder in ("/tmp", "/dev/shm")]
    assert run(slot, f"for name in {paths}: Path(name).write_text('')").valid
    assert not any(Path(path).exists() for path in paths)
    assert seen(slot, f"seen = any(map(os.path.exists, {paths}))") is False


AS_ORDINARY_USER = """
import sys
from pathlib import Path
from fleet.sandbox import *
from fleet.sandbox import machine
machine.kernel = lambda found=machine.kernel(): machine.Kernel({abi}, {namespaces} and found.namespaces)
Path("secret").write_text("stand-in")
code = '''
import multiprocessing, shutil
with multiprocessing.Manager() as manager:
    print(refused(open, %r), manager.list([1])[:], os.listdir())
os.mkdir("closed"); shutil.copy("evaluator.py", "closed/copy"); os.chmod("closed", 0)
''' % str(Path("secret").absolute())
spec = Spec(Path("folder"), "evaluator.py", Path(sys.executable), Limits(), Grants())
with Slot(spec, Path("slot")) as slot:
    for _ in range(2):
        outcome = slot.evaluate({{"p.py": code}}, "p.py")
        print(outcome.error + outcome.output, end="")
"""


def test_an_ordinary_user_is_confined_too():
    python = Path(f"/usr/bin/python3.{sys.version_info.minor}")
    if os.geteuid() != 0 or not python.exists():
        pytest.skip("needs root and a system Python; for other users, every test here shows it")
    nobody, found = 65534, machine.kernel()
    with tempfile.TemporaryDirectory() as name:
        home, packages = Path(name), Path(sysconfig.get_path("purelib"))
        for part in ("fleet/sandbox", "portal"):
            shutil.copytree(access.SOURCE_ROOT / part, home / "code" / part)
        for package in ("landlockpy", "psutil"):
            shutil.copytree(packages / package, home / "code" / package)
        shutil.copy(packages / "pyseccomp.py", home / "code")
        (home / "code/portal/__init__.py").write_text("")
        (home / "folder").mkdir()
        (home / "folder/evaluator.py").write_text(RUN_THE_CANDIDATE)
        for path in (home, *home.rglob("*")):
            os.chown(path, nobody, nobody)
        done = subprocess.run(
            [python, "-c", AS_ORDINARY_USER.format(abi=found.landlock, namespaces=found.namespaces)],
            cwd=home,
            env={"PYTHONPATH": str(home / "code")},
            user=nobody,
            group=nobody,
            extra_groups=[],
            capture_output=True,
            text=True,
        )
    assert done.stdout == "True [1] ['evaluator.py']\n" * 2, done.stderr
