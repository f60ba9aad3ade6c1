import pytest

from ideasearch.keys_file import read_keys
from portal.errors import InvalidArgumentError


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('```json\n{"A": "sk-secret"}\n```', "Remove the ``` lines"),
        ('// Ours\n{"A": "sk-secret"}', "Remove the comments"),
        ('{"A": ["sk-secret"],\n}', "Remove the comma"),
    ],
)
def test_a_keys_file_that_is_nearly_json_is_refused_with_the_cause(text, cause):
    with pytest.raises(InvalidArgumentError, match=cause) as refusal:
        read_keys(text, "api_keys.json")

    assert "sk-secret" not in str(refusal.value)
