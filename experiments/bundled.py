"""The examples and the template that come with Skerry."""

from dataclasses import replace
from pathlib import Path

from experiments.folders import Folder
from portal.errors import InvalidArgumentError
from portal.files import Incoming

ROOT = Path(__file__).with_name("examples")
HELPER = Path(__file__).parents[1] / "fleet" / "sandbox" / "skerry_candidate.py"
TEMPLATE = "template"
DEMO = "circle_packing"


def titles() -> dict[str, str]:
    prompts = sorted(ROOT.glob("*/prompt.md"))
    return {path.parent.name: path.read_text("utf-8").partition("\n")[0].lstrip("# ") for path in prompts}


def choices() -> list[tuple[str, str]]:
    examples = [(name, f"Example: {title}") for name, title in titles().items() if name != TEMPLATE]
    return [(TEMPLATE, "The template"), *examples]


def folder(name: str) -> Folder:
    if name not in titles():
        raise InvalidArgumentError(f"There is no example {name!r}. Choose from: {', '.join(titles())}.")
    example = Folder.from_directory(ROOT / name)
    helper = Incoming(HELPER.name, HELPER.stat().st_size, False, lambda: HELPER.open("rb"))
    return replace(example, files={**example.files, helper.path: helper}, left_out=[])
