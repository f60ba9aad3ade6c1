"""From a model's reply to a new program, whichever form the reply took."""

from fleet.engine import blocks, diffs, replies
from fleet.engine.programs import Choice, Edit, Files, UnusableReplyError


def edited(reply: str, choice: Choice, main: str) -> Files:
    """Models do not always answer in the form that was asked for, and the call is paid for either way."""
    parent = choice.parent.files
    if replacements := diffs.replacements_in(replies.after_thinking(reply)):
        changed = diffs.applied(parent, replacements)
    else:
        changed = _rewritten(reply, choice, main)
    return {
        path: text if changed.get(path, text) == text else blocks.confined(text, changed[path], path)
        for path, text in parent.items()
    }


def _rewritten(reply: str, choice: Choice, main: str) -> dict[str, str]:
    parent = choice.parent.files
    try:
        changed = replies.files_in(reply, parent) if len(parent) > 1 else {}
        shown = [program.files.get(main, "") for program in (choice.parent, *choice.examples)]
        changed = changed or {main: replies.program_in(reply, shown)}
    except UnusableReplyError:
        if choice.edit != Edit.DIFF:
            raise
        changed = {}
    is_whole = all(_is_whole(new, parent[path]) for path, new in changed.items())
    if choice.edit == Edit.DIFF and not (changed and is_whole):
        raise UnusableReplyError("The reply holds no SEARCH/REPLACE edit.")
    return changed


def _is_whole(new: str, old: str) -> bool:
    """Where edits were asked for, a short block may be a snippet, which must not replace the whole file."""
    names = replies.names_defined(old)
    defines_as_much = bool(names) and names <= replies.names_defined(new)
    return defines_as_much or blocks.is_marked(new) or 2 * len(new) > len(old)
