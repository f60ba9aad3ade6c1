"""The Python environment that an experiment's requirements.txt asks for."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from portal.errors import InvalidArgumentError

_BUILD_SECONDS = 3600
_COMMENT = re.compile(r"(^|\s)#.*")
_ARCHIVE = re.compile(r"\.(whl|zip|tar|t?gz|bz2|tbz|t?xz|t?lz|lzma|zst)$", re.IGNORECASE)
# ShinkaEvolve pins Hydra 1.3, whose parser is published only as source. From 1.4 Hydra carries its own.
_SHINKA, _HYDRA_WITH_WHEELS = re.compile(r"(?im)^shinka[-_.]evolve\b"), "hydra-core>=1.4.0rc3,<1.5"
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


def parse_requirements(text: str) -> list[str]:
    """The packages that a requirements.txt names. Anything else in it is refused."""
    from packaging.requirements import InvalidRequirement, Requirement

    requirements = []
    for number, raw in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        if not (line := _COMMENT.sub("", raw).strip()):
            continue
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            requirement = None
        # Installers take a name that ends like an archive for a file.
        if requirement is None or requirement.url or _ARCHIVE.search(requirement.name):
            raise InvalidArgumentError(
                f"requirements.txt, line {number}: {_URL_CREDENTIALS.sub('', line)[:200]!r} is not a package "
                "name with an optional version, such as scipy>=1.13. URLs, paths and pip options are refused."
            )
        requirements.append(str(requirement))
    return requirements


def python_for(requirements: str | None, cache: Path, also: Sequence[str] = ()) -> Path:
    """An interpreter with these packages, built on first use. With none it is Skerry's own."""
    packages = "\n".join(sorted({*parse_requirements(requirements or ""), *also}))
    if not packages:
        return Path(sys.executable)
    base = Path(sys.executable).resolve()
    key = hashlib.sha256(f"{base}\n{sys.version}\n{packages}".encode()).hexdigest()[:24]
    folder = cache.absolute() / key
    python, finished = folder / "bin/python", folder / "finished"
    if finished.exists():
        os.utime(folder)  # one that is long unused is removed
        return python
    cache.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)  # what a killed build left
            _uv(cache, lock.fileno(), "venv", "--no-project", "--python", str(base), str(folder))
            # Building from source would run a package's code outside the sandbox.
            install = ("pip", "install", "--python", str(python), "--only-binary", ":all:", "-r", "-")
            overrides = folder / "overrides.txt"
            overrides.write_text(_HYDRA_WITH_WHEELS if _SHINKA.search(packages) else "")
            # uv splits this option's value at spaces, so the path is given from its working folder.
            _uv(cache, lock.fileno(), *install, "--overrides", f"{key}/{overrides.name}", stdin=packages)
            _compile(base, folder)
            finished.touch()
    return python


def _uv(cache: Path, lock: int, *arguments: str, stdin: str = "") -> None:
    from uv import find_uv_bin

    try:
        done = subprocess.run(
            [find_uv_bin(), "--quiet", "--color", "never", *arguments],
            input=stdin,
            cwd=cache,
            pass_fds=[lock],  # if this process is killed, the next build still waits for uv to end
            env={**os.environ, "UV_COMPILE_BYTECODE": "0"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_BUILD_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InvalidArgumentError(f"Installing the packages took over {_BUILD_SECONDS} s.") from None
    if done.returncode:
        reason = _URL_CREDENTIALS.sub("", done.stderr.strip())[-2000:]
        raise InvalidArgumentError(f"The evaluator's requirements could not be installed: {reason}")


def _compile(base: Path, folder: Path) -> None:
    """Evaluators cannot write bytecode. uv would use the new interpreter, which runs packages' .pth files."""
    subprocess.run([base, "-I", "-S", "-m", "compileall", "-qq", folder / "lib"], capture_output=True)
