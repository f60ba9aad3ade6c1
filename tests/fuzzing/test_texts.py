# ruff: noqa: RUF001
import contextlib
import json

from fleet.engine import blocks
from fleet.engine.edits import edited
from fleet.engine.programs import Choice, Edit, Program, UnusableReplyError
from ideasearch.diary import TAIL_END, TAIL_START, Tally, births
from ideasearch.magnus.station import TOKEN, token_in
from portal.errors import BackendError
from tests.fuzzing.mutations import seeded, spliced

ODD = ["\0", "\r", "\n", "\r\n", "\x0c", "\u2028", "中", "٣", " ", "\t", "\\", "'", '"', "9" * 400]
HEAD, TAIL = f"import math\n# {blocks.START}\n", f"# {blocks.END}\nprint(a)\n"
REPLIES = [
    "<<<<<<< SEARCH\na = 1\n=======\na = 2\n>>>>>>> REPLACE\n",
    "**util.py**\n```\n<<<<<<< SEARCH\nc = 1\n=======\nc = 2\n>>>>>>> REPLACE\n```\n",
    f"<think>```\nno\n```</think>\n```python\n{HEAD}a = 3\n{TAIL}```\n",
    "util.py\n```python\nc = 5\n```\nmain.py\n```\na = 4\nb = 4\n```",
]
DIARY = """[IdeaSearcher] In this run, each island will evolve for 2 rounds
[Island 1] Distributed interaction count is 1
[Island 1] 1 ideas have been scored and added to Island 1
【2号岛屿】 调用 的评估函数时发生错误：
division by zero
Overall quality score of database: 12.50
获取 stub 的回答时发生错误：
401
"""


def test_any_reply_is_unusable_or_changes_only_what_may_be_changed():
    parent, usable = Program(0, 1, files={"main.py": f"{HEAD}a = 1\nb = 2\n{TAIL}", "util.py": "c = 1\n"}), 0
    pieces = [*ODD, HEAD, TAIL, *"".join(REPLIES).splitlines(keepends=True)]
    for seed, rng in seeded(2000):
        reply = spliced(rng, rng.choice(REPLIES), pieces)
        with contextlib.suppress(UnusableReplyError):
            child = edited(reply, Choice(0, parent, [], edit=rng.choice(list(Edit))), "main.py")

            [(start, end)] = blocks.editable(child["main.py"])
            assert (child["main.py"][:start], child["main.py"][end:]) == (HEAD, TAIL), seed
            assert child.keys() == parent.files.keys(), seed
            usable += 1
    assert usable > 200


def test_any_diary_gives_one_tally_however_it_arrives():
    pieces = [*ODD, f"\n{TAIL_START}\n", f"\n{TAIL_END}\n", *DIARY.splitlines(keepends=True)]
    for seed, rng in seeded(500):
        text, whole, piecemeal = spliced(rng, DIARY, pieces), Tally(), Tally()
        whole.read(text)
        for line in text.split("\n"):
            piecemeal = Tally.model_validate(json.loads(json.dumps(piecemeal.model_dump(), allow_nan=False)))
            piecemeal.read(line)

        assert whole == piecemeal, seed
        assert len(births(text)) <= text.count("added to Island"), seed


def test_any_action_is_refused_or_gives_a_plain_token():
    pieces, taken = [*ODD, "; x", "$(x)", "/../", "?", "%2e", "#", "magnus-secret:"], 0
    for seed, rng in seeded(2000):
        action = spliced(rng, "magnus receive magnus-secret:7-calm-tide --output database", pieces)
        with contextlib.suppress(BackendError):
            assert TOKEN.fullmatch(f"magnus-secret:{token_in(action)}"), seed
            taken += 1
    assert taken > 100
