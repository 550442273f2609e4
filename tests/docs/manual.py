"""The manual's pages, parsed as GitHub would show them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "bench" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class Block:
    """Fenced code."""

    where: str
    language: str
    text: str


def name_of(file):
    return str(file.relative_to(ROOT))


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks(page):
    fences = (each for each in _tokens(page) if each.type == "fence")
    return [Block(f"{name_of(page)}:{it.map[0] + 1}", it.info, it.content) for it in fences]


def _inline(page):
    return [child for each in _tokens(page) for child in each.children or ()]


def code_spans(page):
    return [each.content for each in _inline(page) if each.type == "code_inline"]


def links(page):
    targets = (each.attrGet("href") or each.attrGet("src") for each in _inline(page))
    return [each for each in targets if each and not each.startswith("https://")]


def anchors(page):
    tokens = _tokens(page)
    titles = (tokens[at + 1].content for at, it in enumerate(tokens) if it.type == "heading_open")
    return {re.sub(r"[^-\w ]", "", title.lower()).replace(" ", "-") for title in titles}


def first_column(page, heading):
    """The names in code that begin the rows of the tables under a heading."""
    [section] = re.findall(rf"(?ms)^#+ {heading}$(.*?)(?=^#|\Z)", page.read_text())
    return set(re.findall("`(.*?)`", "".join(re.findall(r"(?m)^\|(.*?)\|", section))))
