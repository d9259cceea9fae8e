"""Feedback, and finding runs by it and by their words."""

import pytest

from legato.errors import OptionError
from legato.runlog import RunLog
from legato.scorers import checks
from tests.runlog.support import only_record, scripted
from tests.runlog.test_queries import ids


async def test_the_same_name_and_author_replace_the_earlier_value(each_log):
    result = await scripted(each_log, "ok").generate("hi", run_id="r")
    await each_log.add_feedback(result.run_id, 1, name="thumbs", by="ada")
    await each_log.add_feedback(result.run_id, 0, name="thumbs", comment="Wrong order.\0", by="ada")
    await each_log.add_feedback(result.run_id, False, name="thumbs", by="bob")
    await each_log.add_feedback(result.run_id, "rude", name="tone")
    [record] = await each_log.runs(feedback={"thumbs": 0})
    assert [(each.name, each.value, each.comment, each.by) for each in record.feedback] == [
        ("thumbs", 0, "Wrong order.\0", "ada"),
        ("thumbs", False, None, "bob"),
        ("tone", "rude", None, None),
    ]
    for found in ({"tone": "rude", "thumbs": "0"}, {"tone": None}, {"thumbs": {"$lt": 1}}):
        assert await ids(each_log, feedback=found) == await ids(each_log, feedback=found, run_id="r") == ["r"]
    assert await ids(each_log, feedback={"thumbs": 1}) == await ids(each_log, feedback={"stars": None}) == []
    assert [total.runs for total in await each_log.totals("model", feedback={"thumbs": 0})] == [1]


async def test_feedback_may_come_from_another_process_before_the_record(each_log, database_url):
    other = RunLog(database_url)
    await other.add_feedback("early", 0)
    await other.aclose()
    await scripted(each_log, "ok").generate("hi", run_id="early", resource="ada")
    assert [feedback.value for feedback in (await only_record(each_log)).feedback] == [0]

    await each_log.delete_resource("ada")
    await scripted(each_log, "ok").generate("hi", run_id="early")
    assert (await only_record(each_log)).feedback == []


async def test_feedback_can_be_given_while_the_answer_is_streamed(log):
    async with scripted(log, "one two").stream("hi") as run:
        await log.add_feedback(run.run_id, 1)
        await run.result()
    assert [feedback.value for feedback in (await only_record(log)).feedback] == [1]


@pytest.mark.parametrize(
    ("value", "options", "said"),
    [(None, {}, "number or a string"), (float("nan"), {}, "finite"), (1, {"name": " "}, "needs a name")],
)
async def test_bad_feedback_is_refused(log, value, options, said):
    with pytest.raises(OptionError, match=said):
        await log.add_feedback("r", value, **options)


async def test_searching_questions_and_answers(each_log):
    exchanges = [
        ("Refund A17, please", "I refunded it."),
        ("Où est le CAFÉ?", "A170 東京にあります"),
        ("100% NOT", "\0"),
    ]
    for number, (question, answer) in enumerate(exchanges):
        agent = scripted(each_log, answer, instructions="Be brief.", scorers=[checks.includes("refunded")])
        await agent.generate(question, run_id=f"r{number}", resource="ada")
    await each_log.flush()
    expected = {
        "a17 REFUNDED": ["r0"],
        "pleas": ["r0"],
        "cafe 東京": ["r1"],
        '"not" 100%': ["r2"],
        "brief": [],
        "a1": [],
    }
    for text, found in expected.items():
        assert await ids(each_log, text=text) == await ids(each_log, text=text, resource="ada") == found
    assert await ids(each_log, text="a17", before="r0") == await ids(each_log, text="a17", until="1h") == []
    assert await ids(each_log, score={"includes(refunded)": {"$lt": 1}}, before="r2") == ["r1"]
    await each_log.purge("0s")
    assert await ids(each_log, text="a17") == []
