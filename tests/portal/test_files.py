import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portal.errors import InvalidArgumentError
from portal.files import decode_text, safe_path

PIECES = st.sampled_from(["/", "\\", ".", "..", "a", "C:", "e\u0301", "数据", " ", "\0", "\udcff"])


@pytest.mark.parametrize(
    ("name", "path"),
    [("./a//b", "a/b"), (".\\data\\x.csv", "data/x.csv"), ("a/../b", "b"), ("e\u0301", "é"), ("..a", "..a")],
)
def test_a_path_is_normalised(name, path):
    assert safe_path(name) == path


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("/etc/x", "absolute"),
        ("\\\\host\\x", "absolute"),
        ("./C:\\x", "absolute"),
        ("a/../../x", "leaves the folder"),
        (".", "names no file"),
        ("a\nb", "control character"),
        ("数" * 86, "too long"),
        ("a/" * 600, "too long"),
    ],
)
def test_an_unsafe_path_is_refused_with_its_cause(name, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        safe_path(name)


@given(st.lists(PIECES).map("".join) | st.text())
def test_an_accepted_path_stays_inside_and_is_its_own_normal_form(name):
    try:
        path = safe_path(name)
    except InvalidArgumentError:
        return
    assert os.path.normpath(f"/folder/{path}") == f"/folder/{path}"
    assert unicodedata.is_normalized("NFC", path)
    assert safe_path(path) == path


def test_text_saved_on_windows_reads_like_any_other():
    assert decode_text("\ufeff甲\r\nb\rc".encode(), "prompt.md") == "甲\nb\nc"


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused_by_name(encoding):
    with pytest.raises(InvalidArgumentError, match=r"prompt\.md.*Save it as UTF-8"):
        decode_text("a 中文".encode(encoding), "prompt.md")
