"""The Python that tests and exports a selection of factors. It is shown, and never run here."""

import keyword
import re


def export_names(descriptions: list[str]) -> list[str]:
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for description in descriptions:
        stem = "_".join(re.findall("[a-z0-9]+", description.lower())[:4]) or "factor"
        if stem[0].isdigit():
            stem = f"factor_{stem}"
        if keyword.iskeyword(stem):
            stem += "_factor"
        name = stem
        while name in names:
            repeats[stem] = repeats.get(stem, 1) + 1
            name = f"{stem}_{repeats[stem]}"
        names[name] = None
    return list(names)


def snippet(factors: dict[str, str], holdout_was_opened: bool) -> str:
    """`factors` maps each label to its description. `repr` keeps a model's text inside its string."""
    holdout = (
        "# The hold-out has been opened. Another look is no longer an independent test.\n"
        "# acceptance.open_holdout(labels, force=True)"
        if holdout_was_opened
        else "# Open the hold-out once, when the selection is final.\nacceptance.open_holdout(labels)"
    )
    names = export_names(list(factors.values()))
    entries = "".join(f"    {label!r}: {name!r},\n" for label, name in zip(factors, names, strict=True))
    return (
        "from factor_agent.acceptance import Acceptance\n"
        "from factor_agent.config import CampaignConfig\n\n"
        'acceptance = Acceptance(CampaignConfig.from_file("path/to/campaign.yaml"))\n'
        f"names = {{\n{entries}}}\n"
        "labels = list(names)\n\n"
        f"acceptance.validate(labels)\n\n{holdout}\n\nacceptance.export(names)\n"
    )
