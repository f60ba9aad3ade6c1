import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.factor_agent import measures, reasons, snippet
from runs.factor_agent.formats import LedgerLine, Metrics
from runs.factor_agent.reading.call_files import provider_facts
from runs.factor_agent.views.files import line_changes

POOL = "volume: high, then low (5 days),\nscaled by its own range (accepted in round 12)"
KNOWN = "RANGE1 (house.Alphas, a known factor)"


def refused(*texts):
    return LedgerLine(round=1, candidate={}, status="failed", stage="gate", reasons=list(texts))


@pytest.mark.parametrize(
    ("reason", "found"),
    [
        (f"the factor rewrites {POOL}, {KNOWN} and 2 more: Div(a, b): no", [(POOL, "code"), (KNOWN, "code")]),
        (f"the factor is {KNOWN} with other windows or parameter values only; no", [(KNOWN, "code")]),
        (f"the factor shares a 7-node subtree with {POOL}, more than the limit of 5: x", [(POOL, "code")]),
        (
            f"cross-sectional correlation -0.91 with {POOL} is above 0.7 in absolute value",
            [(POOL, "ranking")],
        ),
        (
            f"cross-sectional correlation +0.8 with {KNOWN}, sampled on 1, is above 0.7 in absolute value",
            [(KNOWN, "ranking")],
        ),
        (f"the graph is a duplicate: of {POOL}", []),
    ],
)
def test_a_refusal_names_each_resembled_factor_once(reason, found):
    assert reasons.resemblances(refused(reason, reason)) == found


def test_an_accepted_factor_is_named_by_its_round_and_first_words():
    assert reasons.named(POOL).name == "round 12: volume: high, then low (5 days),…"


def test_refusals_group_without_their_numbers_and_quotations():
    assert reasons.normalised("line 12: -1.5e-3 is bad: 'x: 1'") == "line #: # is bad"


@pytest.mark.parametrize(
    ("ic", "returns", "expected"),
    [
        (0.1, [1, 2, 3], 1),
        (-0.1, [3, 2, 1], 1),
        (None, [1, 2, 3], -1),
        (0.1, [1, 1, 2], 0.8660254),
        (0.1, [1, 1], None),
        (0.1, [1, 2, float("nan")], None),
    ],
)
def test_monotonicity_is_in_direction_with_ties_sharing_a_rank(ic, returns, expected):
    assert measures.monotonicity(Metrics(ic_mean=ic, decile_returns=returns)) == pytest.approx(expected)


def test_export_names_are_distinct_identifiers():
    descriptions = ["20-day Mean of the close", "因子", "lambda", "gap", "Gap!", "gap"]

    assert snippet.export_names(descriptions) == [
        "factor_20_day_mean_of",
        "factor",
        "lambda_factor",
        "gap",
        "gap_2",
        "gap_3",
    ]


@given(st.text())
def test_any_label_stays_one_string_of_the_snippet(label):
    program = ast.parse(snippet.snippet({label: "gap"}, holdout_was_opened=True))

    assert ast.literal_eval(program.body[3].value) == {label: "gap"}
    assert "open_holdout" not in ast.dump(program)


def test_a_changed_block_lists_removed_lines_before_added_ones():
    changes = [(each.change, each.line) for each in line_changes("a\nb", "a\nc")]

    assert changes == [("kept", "a"), ("removed", "b"), ("added", "c")]


@pytest.mark.parametrize(
    ("response", "facts"),
    [
        ({"usage": None, "choices": [None]}, (None, None, None, "")),
        (
            {
                "usage": {"prompt_cache_hit_tokens": 0},
                "choices": [{"finish_reason": "length", "message": {"reasoning": "hm"}}],
            },
            (0, None, True, "hm"),
        ),
        (
            {"stop_reason": "end_turn", "content": [{"type": "thinking", "thinking": t} for t in "ab"]},
            (None, None, False, "a\n\nb"),
        ),
        ([1], (None, None, None, "")),
    ],
)
def test_what_a_provider_did_not_report_is_null(response, facts):
    assert provider_facts(json.dumps(response)) == facts
