"""Scores one idea inside an evaluator job. A generated blueprint carries this file to the station.

Its arguments are the evaluator's source and the idea, both as hex, and the time limit in seconds.
"""

import contextlib
import json
import math
import multiprocessing
import os
import signal
import sys
import traceback
import types
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

FAILED = "Evaluation failed: "


def failure(reason: str) -> str:
    # IdeaSearch reads score and info. The fleet also reads error_info, and counts the idea as invalid.
    return json.dumps({"score": 0, "info": FAILED + reason, "error_info": reason})


def verdict(result: Any) -> str:
    if isinstance(result, (tuple, list)):
        result = {"score": result[0], "info": result[1]}
    elif not isinstance(result, dict):
        result = {"score": result}
    if result.get("error_info") or not math.isfinite(score := float(result["score"])):
        return failure(str(result.get("error_info") or "The score is not a finite number."))
    return json.dumps({"score": score, "info": result.get("info", "")}, default=str)


def work(source: str, idea: str, pipe: "Connection[Any, Any]") -> None:
    os.setsid()
    module = sys.modules["evaluator"] = types.ModuleType("evaluator")
    try:
        exec(compile(source, "evaluator.py", "exec"), vars(module))
        evaluate = module.evaluate
    except BaseException:
        traceback.print_exc()
        return pipe.send(None)
    try:
        pipe.send(verdict(evaluate(idea)))
    except BaseException as error:
        traceback.print_exc()
        pipe.send(failure(f"{type(error).__name__}: {error}"))


def main(source: str, idea: str, seconds: str) -> None:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    texts = [bytes.fromhex(text).decode() for text in (source, idea)]
    worker = context.Process(target=work, args=[*texts, sender])
    worker.start()
    sender.close()
    try:
        in_time = receiver.poll(float(seconds))
        result = receiver.recv() if in_time else failure(f"The evaluation took longer than {seconds} s.")
    except EOFError:
        result = failure("The evaluator died without a result.")
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(int(str(worker.pid)), signal.SIGKILL)
    worker.kill()
    if result is None:  # no fault of the idea's: a failed job stops the search before any model is paid
        sys.exit("The evaluator could not be loaded. Does the image have all that it imports?")
    Path(os.environ["MAGNUS_RESULT"]).write_text(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
