"""What guards cost: the wait for guards that ask a model, and `PIIDetector` on the texts that are hardest for it.

python bench/guards.py
"""

import asyncio
import random
import string
import time
from pathlib import Path

from legato import Agent
from legato.models import ModelResponse, Text
from legato.processors import ModerationProcessor, PIIDetector, PromptInjectionDetector

REPLY_SECONDS = 0.4
CHARACTERS = 100_000
# In these, # is any digit, and % is any digit but zero. Each is drawn anew for every repeat, so that no cache helps.
HARD_TEXTS = {
    "single digits": "# ",
    "pairs of digits": "## ",
    "pairs that start with zero": "0# ",
    "groups of three": "### ",
    "groups of four": "#### ",
    "groups that start with zero": "0### ",
    "digits after 'call'": "call # # # # # # # # # # # # # # # # # # # # ",
    "zeros after 'call'": "call 0 % 0 % 0 % 0 % 0 % 0 % 0 % 0 % 0 % 0 % ",
    "pairs after 'call'": "call 0# 0# 0# 0# 0# 0# 0# 0# 0# 0# 0# 0# 0# 0# ",
    "digits in brackets": "(#)",
    "pairs in brackets": "(0#)",
    "pairs with typographic spaces": "0#\u2009",
    "pairs and single digits": "0# 0# # ",
    "digits between slashes": "#/",
    "national numbers": "0%% #### ####, ",
    "North American numbers": "%##-###-#### ",
    "international numbers": "+%# # # # # # # # # # # # ",
    "short international numbers": "+%#######",
    "social security numbers": "### ## #### ",
    "starts of IBANs": "DE## ",
    "IBANs in single digits": "DE## # # # # # # # # # # # # # # # # # # # # # # # # # # # # # # ",
    "IPv4 addresses": "#.#.#.# ",
    "colons": "#:",
    "short IPv6 addresses": "#::#### ",
    "email addresses": "a@b.co ",
    "long words and an @": "a" * 500 + "@",
    "one endless key": "sk-" + "#" * (CHARACTERS - 3),
    "starts of keys": "eyJ-",
}


class SlowModel:
    def __init__(self, reply: str, seconds: float) -> None:
        self.name = "bench/slow"
        self._reply = reply
        self._seconds = seconds

    async def respond(self, request):
        await asyncio.sleep(self._seconds)
        yield ModelResponse((Text(self._reply),))


async def wait_with(guards: list[object]) -> float:
    agent = Agent(model=SlowModel("Hello.", REPLY_SECONDS), input_processors=guards)
    started = time.perf_counter()
    assert (await agent.generate("Hello.")).text == "Hello."
    return time.perf_counter() - started


async def compare_waits() -> None:
    judge = SlowModel('{"category_scores": [], "reason": null}', REPLY_SECONDS)
    guards = [ModerationProcessor(judge), PromptInjectionDetector(judge)]
    await wait_with(guards)
    one, two = await wait_with(guards[:1]), await wait_with(guards)
    print(f"The wait with one model guard is {one:.2f} s, and with two {two:.2f} s: {two / one:.2f} times.\n")


def drawn(template: str) -> str:
    choices = {"#": string.digits, "%": string.digits[1:]}
    draw = random.Random(0).choice
    return "".join(draw(choices.get(each, each)) for each in template * (CHARACTERS // len(template)))


async def scan(text: str) -> tuple[float, float]:
    """The CPU seconds for a megabyte, and the longest time for which the event loop did not turn."""
    agent = Agent(model=SlowModel("Hello.", 0), input_processors=[PIIDetector()])
    await agent.generate(text[-2000:])
    longest_stall = 0.0
    started = time.process_time()
    for piece in (text, text[:4000]):  # The second is short enough to be scanned on the loop.
        run = asyncio.create_task(agent.generate(piece))
        while not run.done():
            before = time.perf_counter()
            await asyncio.wait([run], timeout=0.005)
            longest_stall = max(longest_stall, time.perf_counter() - before)
    return (time.process_time() - started) * 1e6 / (len(text) + 4000), longest_stall


async def compare_texts() -> None:
    """The prose is this project's manual."""
    manual = "".join(page.read_text("utf-8") for page in sorted(Path(__file__).parents[1].glob("docs/*.md")))
    prose, _ = min([await scan(manual[:CHARACTERS]) for _ in range(3)])
    print(f"Prose takes {prose:.2f} s of CPU for a megabyte.\n\n{'Text':30} {'Over prose':>10} {'Longest stall':>14}")
    for name, template in HARD_TEXTS.items():
        seconds, stall = await scan(drawn(template))
        print(f"{name:30} {seconds / prose:10.1f} {stall * 1000:11.0f} ms")


if __name__ == "__main__":
    asyncio.run(compare_waits())
    asyncio.run(compare_texts())
