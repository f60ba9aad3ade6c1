"""Each peer gets a virtual environment of its own, built on first use."""

import subprocess
import sys
from pathlib import Path

import platformdirs


def peer_environment(package: str, version: str, *undeclared: str) -> Path:
    """Return the folder that holds the peer's commands."""
    folder = platformdirs.user_cache_path("skerry") / "peers" / "-".join([package, version, *undeclared])
    finished = folder / "installed"
    if not finished.exists():
        print(f"Installing {package} {version} in {folder}", file=sys.stderr)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "--compile-bytecode", "--python", str(folder), f"{package}=={version}"]
        subprocess.run([*uv, *install, *undeclared], check=True)
        finished.touch()
    return folder / "bin"
