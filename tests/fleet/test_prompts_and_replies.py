import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.engine.programs import Program, UnusableReplyError
from fleet.engine.prompts import describe_evaluation, user_prompt
from fleet.engine.replies import program_in
from tests.fleet.plans import choice_of, plan_with

PROGRAM = "def f():\n    return 2\n"
PARENT = "def f():\n" + "    slowly()\n" * 9
MARKED = f"# EVOLVE-BLOCK-START\n{PROGRAM}# EVOLVE-BLOCK-END\n"


@pytest.mark.parametrize(
    ("reply", "program"),
    [
        (f"Here:\n```python\n{PROGRAM}```\nDone.", PROGRAM),
        (f"```\n{PROGRAM}```".replace("\n", "\r\n"), PROGRAM),
        (f"```python\n{PROGRAM}```</CODE>", PROGRAM),
        (f"Here it is: ```python\n{PROGRAM}```", PROGRAM),
        (f"~~~py\n{PROGRAM}~~~", PROGRAM),
        ("1. Use:\n   ```python\n   def f():\n       return 2\n   ```", PROGRAM),
        (f"Old:\n```python\ndef f():\n    return 100\n```\nNew:\n```python\n{PROGRAM}```", PROGRAM),
        (f"```python\n{PROGRAM}```\nCall it:\n```python\nf()\n```", PROGRAM),
        (f"```python\n{PROGRAM}```\n```text\n{'output ' * 50}\n```", PROGRAM),
        (f"```python\n{MARKED}```\n```python\n{'test()' * 50}\n```", MARKED),
        (f"<think>\n```python\n{'draft' * 50}\n```\n</think>\n```python\n{PROGRAM}```", PROGRAM),
    ],
)
def test_the_program_is_found_among_what_else_models_write(reply, program):
    assert program_in(reply) == program


@pytest.mark.parametrize(
    "reply",
    [
        f"The old:\n```python\n{PARENT}```\nSimplified:\n```python\n{PROGRAM}```",
        f"```python\n{PROGRAM}```\nIt replaces:\n```python\n{PARENT}```",
        f"A draft:\n```python\n{PARENT * 2}```\n</think>\n```python\n{PROGRAM}```",
        f"```python\n{PROGRAM}```\nUsage:\n```python\nprint('f gives', f(), 'in all')\n```",
        f"```python\n{PROGRAM.rstrip()}```",
    ],
)
def test_a_short_answer_wins_over_the_quoted_parent_a_draft_and_usage(reply):
    assert program_in(reply, [PARENT]) == PROGRAM


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot help.",
        "```python\n```",
        f"```python\n{PROGRAM}",
        f"```python\n{PROGRAM}```\nNow better:\n```python\n{PROGRAM * 2}",
        f"<think>\n```python\n{PROGRAM}```",
    ],
)
def test_a_reply_with_no_whole_program_is_unusable(reply):
    with pytest.raises(UnusableReplyError):
        program_in(reply)


@given(
    st.lists(st.sampled_from(["x = 1", "```", "````py", "~~~", "", "    ```", "中文", "<think>"]), max_size=8)
)
def test_a_prompt_quotes_any_program_so_that_it_reads_back_unchanged(lines):
    text = "\n".join(["first", *lines, "last"]) + "\n"

    assert program_in(user_prompt(choice_of(text, "rewrite"), plan_with())) == text


def other(number, text):
    return Program(number, 7.0, files={"init.py": text})


def test_a_prompt_carries_scores_feedback_and_the_latest_failure_with_the_parent_last():
    metrics = {"km": 12, "cost_time": 0.123, "combined_score": 1, "private": {"test": 5}}
    choice = choice_of("parent", examples=[other(1, "other")], last_failure="Oops")
    choice.parent.feedback = describe_evaluation("", "too slow", metrics)

    prompt = user_prompt(choice, plan_with())

    assert 'Score: 1.0\ntoo slow\n{"km": 12}\n```python\nparent\n```\n\n## Your task' in prompt
    assert "Score: 7.0" in prompt
    assert "Oops" in prompt


def test_prompts_of_every_kind_start_alike():
    plan, examples = plan_with(hints=["Try sorting."]), [other(1, "best"), other(2, "partner")]

    prompts = [user_prompt(choice_of(kind, kind, examples), plan) for kind in ("diff", "rewrite", "repair")]

    assert len({prompt[: prompt.index("## The program to improve")] for prompt in prompts}) == 1
    assert "Try sorting." in prompts[0]


@given(st.integers(1000, 5000), st.lists(st.integers(1, 2000), min_size=1, max_size=4), st.booleans())
def test_a_prompt_stays_within_its_budget_and_keeps_the_parent(budget, sizes, crossing):
    plan, examples = (
        plan_with(prompt_characters=budget),
        [other(n, "x" * size) for n, size in enumerate(sizes)],
    )

    prompt = user_prompt(choice_of("y" * 400, "crossover" if crossing else "diff", examples, "z" * 300), plan)

    assert len(plan.system_message + prompt) <= budget
    assert "y" * 400 in prompt
