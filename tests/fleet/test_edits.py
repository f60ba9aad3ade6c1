import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.engine import blocks
from fleet.engine.edits import edited
from fleet.engine.programs import UnusableReplyError
from tests.fleet.plans import choice_of

PROGRAM = "def f(x):\n    y = x + 1\n\n    return y * 10\n"
CHANGED = PROGRAM.replace("x + 1", "x + 2")


def edit(search, replace):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"


def marked(block, opening="# ", closing="", before="import math\n", after="print(f())\n"):
    return f"{before}{opening}{blocks.START}{closing}\n{block}{opening}{blocks.END}{closing}\n{after}"


def result(reply, program=PROGRAM, kind="diff"):
    return edited(reply, choice_of(program, kind), "init.py")["init.py"]


@pytest.mark.parametrize(
    "reply",
    [
        edit("    y = x + 1", "    y = x + 2"),
        f"Sure.\n```python\n{edit('    y = x + 1', '    y = x + 2')}```".replace("\n", "\r\n"),
        edit("y = x + 1", "y = x + 2"),
        edit("        y = x + 1  ", "        y = x + 2"),
        edit("    y=x+1", "    y = x + 2"),
        edit("x + 1", "x + 2"),
        edit("    y = x + 1\n    return y * 10", "    y = x + 2\n\n    return y * 10"),
        "<DIFF><<<< search\n    y = x + 1\n=====\n    y = x + 2\n>>>> REPLACE</DIFF>",
        f"<think>\n{edit('nothing', 'here')}</think>\n{edit('x + 1', 'x + 2')}",
        edit("x + 1", "x + 3") + edit("x + 3", "x + 2"),
        f"```python\n{CHANGED}```",
    ],
)
@pytest.mark.parametrize("kind", ["diff", "rewrite"])
def test_an_edit_is_understood_however_loosely_it_is_written(reply, kind):
    assert result(reply, kind=kind) == CHANGED


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (edit("z = 3", "z = 4"), "is not in the program"),
        (edit("y * 1", "y * 2"), "is not in the program"),
        (edit("y", "z"), "several places"),
        (edit("", "z"), "nothing to search for"),
        (edit("x + 1", "x + 2") + "<<<<<<< SEARCH\ny * 10\n=======\ny", "Edit 2 lacks"),
        ("I would add two.", "no SEARCH/REPLACE"),
        ("Use:\n```python\ny = x + 2\n```", "no SEARCH/REPLACE"),
    ],
)
def test_an_edit_that_cannot_be_placed_says_why(reply, reason):
    with pytest.raises(UnusableReplyError, match=reason):
        result(reply)


@pytest.mark.parametrize(
    "comment", [("# ", ""), ("// ", ""), ("/* ", " */"), ("<!-- ", " -->"), ("REM ", "")]
)
def test_markers_hold_in_any_language(comment):
    parent = marked("a = 1\n", *comment)

    assert result(edit("a = 1", "a = 2"), parent) == marked("a = 2\n", *comment)
    for reply in (
        edit("import math", "import os"),
        f"```\n{marked('a = 2' + chr(10), *comment, after='evil()')}\n```",
    ):
        with pytest.raises(UnusableReplyError, match="only between"):
            result(reply, parent)


@pytest.mark.parametrize(
    "whole",
    [
        marked("a = 2\n", before="", after=""),
        marked("a = 2\n", before="import math  # for pi\n\n"),
        "import math\na = 2\nprint(f())\n",
    ],
)
def test_a_rewrite_may_restyle_or_leave_out_the_fixed_part_or_the_markers(whole):
    assert result(f"```python\n{whole}```", marked("a = 1\n"), "rewrite") == marked("a = 2\n")


def test_of_two_matches_the_one_that_may_change_is_meant():
    parent = marked("a = 1\n", before="a = 1\n")

    assert result(edit("a = 1", "a = 2"), parent) == marked("a = 2\n", before="a = 1\n")


def test_several_files_are_told_apart_by_name_or_by_content():
    files = {"init.py": "a = 1\nb = 1\n", "lib/util.py": "a = 1\nc = 1\n"}

    def both(reply, kind):
        return list(edited(reply, choice_of(files, kind), "init.py").values())

    assert both(f"**util.py**\n{edit('a = 1', 'a = 2')}{edit('b = 1', 'b = 2')}", "diff") == [
        "a = 1\nb = 2\n",
        "a = 2\nc = 1\n",
    ]
    assert both("lib/util.py\n```python\nc = 5\n```", "rewrite") == [files["init.py"], "c = 5\n"]


LINES = ["a = 1", "b = 2", "", "    c", "import math", "print(f())", f"# {blocks.START}", f"# {blocks.END}"]
SYNTAX = ["<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE", "```", "```python", "</think>", "\x00", "中"]
texts = st.lists(st.sampled_from(LINES), max_size=5).map("\n".join)
replies = st.one_of(
    st.lists(st.sampled_from(LINES + SYNTAX), max_size=14).map("\n".join),
    st.builds(edit, texts, texts),
    texts.map("```\n{}\n```".format),
)


@given(replies, st.sampled_from(["diff", "rewrite", "repair"]))
def test_no_reply_changes_anything_outside_the_markers(reply, kind):
    with contextlib.suppress(UnusableReplyError):
        child = result(reply, marked("a = 1\nb = 2\n"), kind)
        [(start, end)] = blocks.editable(child)
        assert child == marked(child[start:end])


LOOP = "def f(xs):\n    for x in xs:\n        g(x)\n    return 1\n"


@pytest.mark.parametrize(
    ("search", "replace"),
    [
        ("for x in xs:\n        g(x)", "for x in xs:\n        h(x)\n    k()"),
        ("for x in xs:\n    g(x)", "for x in xs:\n    h(x)\nk()"),
        ("  for x in xs:\n    g(x)", "  for x in xs:\n    h(x)\n  k()"),
        ("\tfor x in xs:\n\t\tg(x)", "\tfor x in xs:\n\t\th(x)\n\tk()"),
        ("g(x)", "        h(x)\n    k()"),
        ("            g(x)", "            h(x)\n        k()"),
        ("        g(x)", "        h(x)\n    k()\n======="),
    ],
)
def test_a_misquoted_indentation_moves_no_line_into_or_out_of_a_loop(search, replace):
    assert result(edit(search, replace), LOOP) == LOOP.replace("g(x)", "h(x)\n    k()")


def test_a_second_match_is_not_missed_behind_many_near_ones():
    program = "f(n)\n" + "and_then\n" * 100 + "g(n)\n"

    with pytest.raises(UnusableReplyError, match="several places"):
        result(edit("n", "m"), program)


def test_a_short_program_is_no_snippet_if_it_defines_all_that_its_parent_did():
    short = "def f(xs): pass\n"

    assert result(f"```python\n{short}```", LOOP) == short
    with pytest.raises(UnusableReplyError, match="no SEARCH/REPLACE"):
        result(f"```python\n{short}```", f"{LOOP}def g(x): pass\n")
