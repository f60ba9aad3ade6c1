"""Calls a function inside an installation: in a process of its own, with Django loaded."""

import json
import pkgutil
import subprocess
import sys
from typing import Any

from benchmarks.stacks import Installation
from portal import boot


def call(installed: Installation, function: str, *arguments: Any) -> Any:
    """`function` is "module:name", and is given the operator first. Arguments and result are JSON."""
    command = [sys.executable, "-m", "benchmarks.inside", function, json.dumps(arguments)]
    done = subprocess.run(command, env=installed.environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


if __name__ == "__main__":
    operator = boot.prepare()
    print(json.dumps(pkgutil.resolve_name(sys.argv[1])(operator, *json.loads(sys.argv[2]))))
