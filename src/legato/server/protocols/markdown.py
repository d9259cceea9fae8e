"""A model's Markdown as HTML that runs nothing and loads nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from html import escape

import msgspec
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict

from legato._json import loads

LONGEST_MARKDOWN = 100_000
"""A longer text is shown plainly, since the parser would need seconds for it."""

_DEEPEST_JSON = 32  # Indenting deeper JSON could turn a reply into many megabytes.
_IN_LINK = "in_link"  # A link cannot hold another link.
_LINKABLE = re.compile(r"https?://|mailto:|data:image/(gif|png|jpeg|webp);", re.IGNORECASE)


def render_markdown(text: str) -> str:
    """CommonMark with tables and strikethrough. HTML in the text stays text, and JSON is shown as code."""
    if len(text) > LONGEST_MARKDOWN:
        return f'<p class="verbatim">{escape(text)}</p>'
    if indented := _as_indented_json(text):
        return f"<pre><code>{escape(indented)}</code></pre>"
    html: str = _parser().render(text)
    return html


def _as_indented_json(text: str) -> str | None:
    """A structured answer is JSON. Read as Markdown, it would lose its asterisks and backslashes."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        loads(text, _DEEPEST_JSON)
        return msgspec.json.format(text, indent=2)
    except (ValueError, msgspec.DecodeError):
        return None


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """A relative address would point into this server, so it stays text too."""
        return _LINKABLE.match(url.strip()) is not None


class _Renderer(RendererHTML):
    """markdown-it calls each method for the tokens of that name."""

    def link_open(self, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType) -> str:
        env[_IN_LINK] = True
        return _opening_link(str(tokens[index].attrs["href"]))

    def link_close(self, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType) -> str:
        env[_IN_LINK] = False
        return "</a>"

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """Loading a remote image would tell its host whatever the model wrote in the address."""
        url = str(tokens[idx].attrs["src"])
        label = escape(tokens[idx].content or "Image")
        if url.lower().startswith("data:"):
            return f'<img src="{escape(url)}" alt="{label}">'
        if env.get(_IN_LINK):
            return f"[{label}: not loaded]"
        return f"{_opening_link(url)}[{label}: not loaded]</a>"

    def td_open(self, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType) -> str:
        """The page's content security policy forbids the `style` attribute that would align the cell."""
        cell = tokens[index]
        alignment = str(cell.attrs.get("style", "")).removeprefix("text-align:")
        return f'<{cell.tag} align="{alignment}">' if alignment else f"<{cell.tag}>"

    th_open = td_open


def _opening_link(url: str) -> str:
    if url.lower().startswith("data:"):  # Only an image may have such an address.
        return "<a>"
    return f'<a href="{escape(url)}" title="{escape(url)}" target="_blank" rel="noopener noreferrer">'


@cache
def _parser() -> MarkdownIt:
    return _Parser("js-default", {"html": False, "breaks": True}, renderer_cls=_Renderer)
