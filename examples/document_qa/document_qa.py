"""Answers questions from a folder of documents, and shows the passages that each answer rests on."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from legato import Agent, Hooks
from legato.errors import LegatoError
from legato.knowledge import Knowledge

DOCUMENTS = Path(__file__).parent / "documents"
INSTRUCTIONS = """\
You answer questions from the documents, and from nothing else. Search before you answer.
If the first search does not have the answer, search once more with other words.
After each statement, put the url of its source in square brackets, exactly as the search gave it.
If the documents do not have the answer, reply "The documents do not say."
"""


def build_agent(docs: Knowledge, model: str) -> Agent:
    """An agent whose only tool searches `docs`."""
    search = docs.as_tool(description="The shop's rules on returns, delivery, warranties and repairs.", limit=5)

    async def fill_an_empty_index(event: object) -> None:
        """A served agent does not pass through `main`."""
        if not await docs.documents():
            await docs.sync(os.path.relpath(DOCUMENTS))

    hooks: Hooks = {"before_tool_call": fill_an_empty_index}
    return Agent(name="librarian", instructions=INSTRUCTIONS, model=model, tools=[search], hooks=hooks)


docs = Knowledge(os.environ.get("DOCUMENTS_URL", "sqlite:///documents.db"))
agent = build_agent(docs, "openai/gpt-5-mini")


async def answer(agent: Agent, question: str) -> str:
    """The answer, with numbered footnotes. Only a passage that the search really found gets a footnote."""
    result = await agent.generate(question)
    if result.finish_reason != "stop":
        raise LegatoError(f"The run ended with {result.finish_reason}, and has no whole answer.")
    text = result.text
    cited = [source for source in result.sources if f"[{source.url}]" in text]
    footnotes = []
    for number, source in enumerate(cited, 1):
        text = text.replace(f"[{source.url}]", f"[{number}]")
        footnotes.append(f"[{number}] {source.title} ({source.url})")
    return "\n".join([text, "", *(footnotes or ["No source was cited."])])


async def main() -> None:
    """Bring the index up to date, and answer the question on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument("--folder", default=os.path.relpath(DOCUMENTS), help="the documents")
    options = parser.parse_args()
    await docs.sync(options.folder)
    text = await answer(agent, options.question)
    # Control characters in a document or an answer could command the terminal.
    print("".join(character for character in text if character.isprintable() or character == "\n"))


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except LegatoError as error:
        sys.exit(str(error))
