"""A conversation that is in order already is passed through. That shortcut must never change the outcome."""

import random

from legato.messages import Message, Reasoning, Text, ToolCall, ToolResult
from legato.messages.pairing import pair_calls

EMPTY = Message("user", ())  # It is always left out, so a conversation that has it goes the long way.


def random_step(rng):
    ids = rng.choices(["a", "b", "c", "d", "e", ""], k=rng.randint(0, 2))
    said = rng.choice([[], [Text("hi")], [Reasoning("hm")], [Reasoning("hm"), Text("hi")]])
    calls = [ToolCall(call_id, "add", {}) for call_id in ids]
    results = [ToolResult(call_id, rng.choice(["add"] * 9 + ["other"]), 1) for call_id in ids]
    results = rng.choice([results] * 6 + [results[::-1], results[1:], [*results, Text("stray")]])
    step = [Message("assistant", (*said, *calls))]
    if results:
        step.append(Message(rng.choice(["tool"] * 9 + ["assistant"]), tuple(results)))
    return step


def test_the_shortcut_agrees_with_the_long_way():
    rng = random.Random(0)
    unchanged = 0
    for _ in range(3000):
        messages = [message for _ in range(rng.randint(1, 3)) for message in random_step(rng)]
        taken = set(rng.choice(["", "", "a"]))
        taken_the_long_way = set(taken)
        paired = pair_calls(messages, taken)
        assert paired == pair_calls([*messages, EMPTY], taken_the_long_way)
        assert taken == taken_the_long_way
        unchanged += paired == messages
    assert unchanged > 300
