import pytest

from portal.errors import InvalidArgumentError
from portal.yaml_documents import load_yaml

LAUGHS = "a0: &a0 ha\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
DEEP_BY_ALIAS = "a: &a " + "[" * 30 + "]" * 30 + "\nb: " + "[" * 30 + "*a" + "]" * 30


def test_a_merged_key_may_be_overridden():
    assert load_yaml(b"a: &a {x: 1, y: 1}\nb: {<<: *a, x: 2}", "c.yaml")["b"] == {"x": 2, "y": 1}


def test_numbers_that_yaml_would_misread_stay_text():
    assert load_yaml(b"[010, 1:30, 0, 0.5, 1_000]", "c.yaml") == ["010", "1:30", 0, 0.5, 1000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  b: 1\n  'b': 2", "line 3: the key 'b' occurs twice"),
        ("a:\n\tb: 1", "line 2.*not tabs"),
        ("a: 1\nb: 2027-13-45", "line 2.*not a valid timestamp"),
        ("a: 1\nb: \x1a", "line 2.*U.001A"),
        ("a: !!python/name:os.getcwd ''", "line 1 is not valid YAML"),
        ("a: &a [*a]", "line 1.*no complete value"),
        ("a:\u00a01\nb: 2", "line 2.*no-break"),
        pytest.param("[" * 51 + "]" * 51, "SKERRY_MAX_CONFIG_DEPTH", id="deep"),
        pytest.param("[" * 100_000, "nesting", id="deep enough for libyaml to refuse first"),
        pytest.param(DEEP_BY_ALIAS, "SKERRY_MAX_CONFIG_DEPTH", id="deep by alias"),
        pytest.param(LAUGHS, "aliases add.*SKERRY_MAX_CONFIG_BYTES", id="expanding"),
        pytest.param("[&a 1" + ", *a" * 101 + "]", "SKERRY_MAX_CONFIG_ALIASES", id="many aliases"),
        pytest.param("#" * 2**21, "SKERRY_MAX_CONFIG_BYTES", id="large"),
    ],
)
def test_a_bad_document_is_refused_with_file_and_cause(text, message):
    with pytest.raises(InvalidArgumentError, match=rf"^c\.yaml.*{message}"):
        load_yaml(text.encode(), "c.yaml")
