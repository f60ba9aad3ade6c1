"""Where `skerry run` finds the model that another tool's config names. It runs on the user's machine."""

import os
from functools import partial
from typing import Any

from experiments.folders import Folder
from experiments.foreign import keys, restating
from portal.cli.output import confirm, notice
from portal.files import printable
from portal.yaml_documents import load_yaml

USUAL_VARIABLE = "OPENAI_API_KEY"


def from_config(folder: Folder, options: dict[str, Any], *, yes: bool) -> dict[str, Any]:
    """The `base_url` and `api_key` to launch with, in place of the environment's. Often neither."""
    read_file = partial(restating.text_of, folder.files)
    document = load_yaml((read_file(folder.config_path) or "").encode(), folder.config_path)
    style = restating.style_of(document, folder.files, read_file)
    if style == "skerry" or not isinstance(document, dict) or options["connection"] is not None:
        return {}
    task = restating.translate(style, document, read_file)
    wanted = options["model"] or task.peek("skerry.model")
    if not (model := next((each for each in task.models if wanted in (None, each.name)), None)):
        return {}
    if options["base_url"] and options["base_url"].rstrip("/") != model.address.rstrip("/"):
        if model.address:
            notice(f"Using {options['base_url']}, not the address in {folder.config_path}.")
        return {}

    key = "" if model.key == keys.REMOVED else model.key
    named = keys.VARIABLE.fullmatch(key)
    if key and not named:
        return {"base_url": model.address or None, "api_key": key}
    variable = named[1] if named else USUAL_VARIABLE
    if not model.address and variable == USUAL_VARIABLE:
        return {}
    if key := os.environ.get(variable, ""):
        # A folder may come from anyone, so it does not decide alone where a key of the user's goes.
        is_users_choice = options["base_url"] or model.address.rstrip("/") == "https://api.openai.com/v1"
        if not (is_users_choice and variable == USUAL_VARIABLE):
            where = printable(model.address) or "OpenAI"
            confirm(f"Send your {printable(variable)} to {where}, as {folder.config_path} asks?", yes=yes)
    return {"base_url": model.address or None, "api_key": key or None}
