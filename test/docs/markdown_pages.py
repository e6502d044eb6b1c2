"""Reads the manual's pages: their code blocks, links, headings and spans of code."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

PROJECT = Path(__file__).resolve().parents[2]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]


@dataclass(frozen=True)
class Block:
    """A block of code. Its opening fence reads like "```console status=1"."""

    page: Path
    line: int
    language: str
    options: dict[str, str]
    text: str

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"


@functools.cache
def _parse(page: Path) -> list[Token]:
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def _inline(page: Path) -> Iterator[Token]:
    for token in _parse(page):
        yield from token.children or []


def blocks(page: Path) -> list[Block]:
    found = []
    for token in _parse(page):
        if token.type in ("fence", "code_block") and token.map:
            language, *words = token.info.split() or [""]
            options = dict(word.partition("=")[::2] for word in words)
            found.append(Block(page, token.map[0] + 1, language, options, token.content))
    return found


def links(page: Path) -> list[str]:
    attributes = {"link_open": "href", "image": "src"}
    return [str(it.attrs[attributes[it.type]]) for it in _inline(page) if it.type in attributes]


def code_spans(page: Path) -> list[str]:
    return [it.content for it in _inline(page) if it.type == "code_inline"]


def anchors(page: Path) -> set[str]:
    """Those that GitHub gives the page's headings."""
    tokens = _parse(page)
    seen: Counter[str] = Counter()
    found = set()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(it.content for it in tokens[index + 1].children or [])
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return found
