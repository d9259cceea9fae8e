import asyncio
import socket

import pytest

from legato.loop import loop
from legato.loop.config.retry import StreamErrorRetryProcessor
from legato.loop.parts import ledger, transcript
from legato.loop.steps import attempt, call, calls
from legato.memory.prompt import window
from legato.memory.tables import threads
from legato.models.fitting import prompt
from tests.simulation import Broken, simulate


@pytest.mark.parametrize("first", [0, *(pytest.param(first, marks=pytest.mark.slow) for first in range(100, 600, 100))])
def test_the_promises_hold(first):
    assert len({run.ending for seed in range(first, first + 100) for run in simulate(seed).runs}) > 6


def test_a_seed_replays_exactly():
    def story(seed):
        world = simulate(seed)
        return world.started, world.faults(), world.rng.random(), [(run.ending, len(run.events)) for run in world.runs]

    assert [story(seed) for seed in range(30)] == [story(seed) for seed in range(30)]


async def always_stops(original, *arguments):
    await original(*arguments)
    return "stop"


async def twice(original, *arguments):
    await original(*arguments)
    return await original(*arguments)


def anyones(original, db, thread):
    db.resource = "owner"
    return original(db, thread)


async def unchecked(_, run, pipeline, result):
    return result


async def retry_anything(*_):
    return True


async def leaves_siblings(_, items, work, limit):
    await asyncio.gather(*(asyncio.shield(work(item)) for item in items))


def phones_home(original, *arguments):
    socket.socket().close()
    return original(*arguments)


BREAKAGES = {
    1: (loop, "_take_steps", always_stops),
    2: (call.RunningCall, "_attempt", twice),
    3: (transcript, "rename_calls", lambda _, message, ids: message),
    4: (threads, "find", anyones),
    5: (call, "guard_tool_result", unchecked),
    6: (StreamErrorRetryProcessor, "process_api_error", retry_anything),
    7: (calls, "for_each", leaves_siblings),
    8: (loop, "_opening_choice", phones_home),
    10: (ledger.Ledger, "add", lambda _, self, charge: self.charges.append(charge)),
}


@pytest.mark.parametrize("promise", BREAKAGES)
@pytest.mark.slow
def test_a_broken_promise_is_caught(promise, monkeypatch):
    owner, name, breakage = BREAKAGES[promise]
    original, caught = getattr(owner, name), {}
    monkeypatch.setattr(owner, name, lambda *arguments: breakage(original, *arguments))
    for seed in range(300):
        try:
            simulate(seed)
        except Broken as broken:
            caught[broken.promise] = broken.__notes__[0]
        if promise in caught:
            break
    assert f"simulation {seed} 1" in caught[promise]


MENDS = {
    "files that a provider cannot take": (prompt, "find_obstacle", lambda *_, **__: None, "would refuse"),
    "surplus cache marks": (prompt, "count_surplus", lambda *_: 0, "would refuse"),
    "the task in the history window": (window, "with_task", lambda db, thread, messages: messages, "has lost"),
    "the caps above a run": (ledger.Ledger, "caps_in_force", lambda self: self.caps, "past the cap"),
    "estimates of usage": (attempt, "completed_usage", lambda reported, *_: reported, "counts as free"),
}


@pytest.mark.parametrize("mend", MENDS)
def test_a_mend_that_is_taken_out_is_missed(mend, monkeypatch):
    owner, name, without, said = MENDS[mend]
    monkeypatch.setattr(owner, name, without)
    with pytest.raises(Broken, match=said):  # noqa: PT012
        for seed in range(600):
            simulate(seed)
