"""A run's experiment folder, with a candidate as its seed."""

import shlex

from experiments.models import Pin
from portal.files import text_file
from runs.models import Run
from runs.takeaway.winner import Kit


def make(run: Run, texts: dict[str, str]) -> Kit | None:
    if not (pin := Pin.objects.select_related("version__evaluator").filter(run=run).first()):
        return None
    version, files = pin.version, dict(pin.version.files)
    if len(texts) == 1 and not texts.keys() <= files.keys():  # a cloud may have its own name for the program
        texts = dict.fromkeys([version.config.initial_program], *texts.values())
    for path, text in texts.items():
        files[path] = text_file(path, text, executable=path in files and files[path].executable)
    config = ["--config", version.config_path] if version.config_path else []
    return Kit(files, shlex.join(["skerry", "run", ".", *config]))
