"""Changes that keep most of an input's form, so that a parser gets far before it meets them."""

import json
import os
import random

ODD_VALUES = [
    *(None, True, 0, -1, 2**31, 2**63, 10**400, 0.5, -1e308, 1e308, float("nan"), float("inf")),
    *(
        "",
        "x",
        "1",
        "\0",
        "\ud800",
        "中" * 300,
        "../x",
        "9999-12-31T23:59:59-23:00",
        "0001-01-01T00:00:00+23:00",
    ),
    *([], [None], [[]], [1, "x"], {}, {"": None}, {"\0": {"x": 1}}),
]


def seeded(count):
    """Each generator with its seed, which a failure should name."""
    for seed in range(count * int(os.environ.get("FUZZ_ROUNDS", "1"))):
        yield seed, random.Random(seed)


def spliced(rng, text, pieces):
    """Of text or bytes."""
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(text))
        end = start + rng.choice([0, 1, 5, 40, len(text)])
        text = text[:start] + rng.choice([*pieces, text[:0], text[start:end] * 2, text[-20:]]) + text[end:]
    return text


def with_odd_value(rng, value):
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.05:
        return rng.choice(ODD_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = with_odd_value(rng, value[key])
    return value


def damaged(rng, data, *, has_lines):
    if rng.random() < 0.8:
        parts = data.split(b"\n") if has_lines else [data]
        try:
            place = rng.randrange(max(1, len(parts) - 1))
            parts[place] = json.dumps(with_odd_value(rng, json.loads(parts[place]))).encode()
            return b"\n".join(parts)
        except ValueError:
            pass
    return spliced(rng, data, [b"\0", b"\xff", b"\n", b'"', b"{", b"[" * 2000, b"9" * 5000, b"\xef\xbb\xbf"])
