import ast
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.engine import fingerprints
from fleet.engine.fingerprints import fingerprint


def same(name, one, other):
    return fingerprint({name: one}) == fingerprint({name: other})


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("a.py", "def f(a,b):\n  return a+b", "# Adds.\ndef f(a, b):  # it's\r\n\r\n    return a + b\n"),
        ("a.py", "x = [1, 2]", "x = [\n    1,  # one\n    2\n]"),
        ("a.cpp", "int f(){return 1;}", "// One.\nint f()\n{\n    return 1; /* it's\n one */\n}\n"),
        ("a.go", "x := 1\ny := 2", "x:=1 // one\n\n\ty := 2\n"),
    ],
)
def test_layout_and_comments_make_no_difference(name, one, other):
    assert same(name, one, other)


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("a.py", "if a:\n  b\n  c", "if a:\n  b\nc"),
        ("a.py", "if a:\n    b\n  c", "if a:\n    b\nc"),
        ("a.py", "x = 'a b'", "x = 'a  b'"),
        ("a.py", "x = '#1'", "x = '#2'"),
        ("a.py", 'x = """\n# 1\n"""', 'x = """\n# 2\n"""'),
        ("a.py", 'f"{d["#"]}" + a', 'f"{d["#"]}" + b'),
        ("a.py", "x = n // 2", "x = n // 3"),
        ("a.c", "#define A\nint b;", "#define A int b;"),
        ("a.c", "a + ++b", "a++ + b"),
        ("a.cpp", 'R"(" // 1)"', 'R"(" // 2)"'),
        ("a.rs", "fn f<'a>(x: &'a str, c: '\"') { \"// 1\" }", "fn f<'a>(x: &'a str, c: '\"') { \"// 2\" }"),
        ("a.go", "return\nx", "return x"),
        ("a.txt", "a b", "a  b"),
    ],
)
def test_what_can_change_behaviour_does(name, one, other):
    assert not same(name, one, other)


PIECES = [
    "a",
    "b",
    "1",
    " ",
    "  ",
    "\n",
    "\n  ",
    "if a:",
    "(",
    ")",
    "#",
    "'",
    '"',
    "'''",
    "*",
    "=",
    ",",
    "\\",
    "f",
]


@given(
    st.lists(st.sampled_from(PIECES), max_size=9),
    st.integers(0, 9),
    st.sampled_from([" ", "\n", "#", "# a\n"]),
)
def test_python_programs_that_count_as_one_have_one_syntax_tree(pieces, at, extra):
    one, other = "".join(pieces), "".join([*pieces[:at], extra, *pieces[at:]])
    try:
        with warnings.catch_warnings(action="ignore"):
            trees = [ast.dump(ast.parse(text)) for text in (one, other)]
    except SyntaxError:
        return
    assert trees[0] == trees[1] or not same("a.py", one, other)


@given(st.lists(st.sampled_from([*PIECES, "\n\ndef f():", "\n\n@a"]), max_size=12))
def test_scanning_definitions_one_by_one_changes_no_digest(pieces):
    text = f"\n{''.join(pieces)}\n\n"

    assert "\0".join(fingerprints._python_parts(text)) == fingerprints._scan_python(text)[0]


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("a.py", "if a:\n  if b:\n    x = \\\n1\n    y()\n", "if a:\n  if b:\n    x = \\\n1\n  y()\n"),
        ("a.py", "# a note\rx = 1\n", "# a note\rx = 2\n"),
        ("a.rs", 'let s = "a\n b";', 'let s = "a\n   b";'),
        ("a.rs", "const S: &'static str = \"it's // a\";\n", "const S: &'static str = \"it's // b\";\n"),
    ],
)
def test_what_only_looks_like_layout_counts(name, one, other):
    assert fingerprint({name: one}) != fingerprint({name: other})
