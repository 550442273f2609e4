"""The command lines in the manual are ones that the programs take."""

import re
import shlex
from itertools import pairwise

import pytest
import typer
from manual import PAGES, ROOT, blocks, code_spans

from muster.cli import _command_first, app
from muster.sandbox.control_plane import CHART

MUSTER = typer.main.get_command(app)
SPELLINGS = (["muster"], ["kubectl", "muster"], [".venv/bin/muster"])


def commands_in(text):
    """Each simple command, as its words."""
    for line in text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = []
        for word in [*lexer, ";"]:
            if set(word) <= set(lexer.punctuation_chars):
                yield words
                words = []
            else:
                words.append(word)


def typed_in(block):
    if block.language == "console":
        return "\n".join(re.findall(r"(?m)^\$ (.*)", block.text))
    return block.text if block.language == "sh" else ""


LINES = [
    words for page in PAGES for block in blocks(page) for words in commands_in(typed_in(block))
]
MENTIONS = [
    shlex.split(span)
    for page in PAGES
    for span in code_spans(page)
    if re.match("(kubectl )?muster [-a-z]", span)
]


def arguments_of_muster(lines):
    found = {
        tuple(it[len(name) :]) for it in lines for name in SPELLINGS if it[: len(name)] == name
    }
    return sorted(found - {()})


def command_for(arguments):
    command, rest = MUSTER, _command_first(list(arguments))
    while rest and hasattr(command, "commands") and not rest[0].startswith("-"):
        command = command.commands[rest.pop(0)]
    return command, rest


@pytest.mark.parametrize("arguments", arguments_of_muster(LINES), ids=" ".join)
def test_muster_parses_the_line(arguments, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, rest = command_for(arguments)
    command.make_context(command.name, rest)


def test_a_command_that_the_text_mentions_has_those_options():
    assert MENTIONS
    for arguments in arguments_of_muster(MENTIONS):
        command, rest = command_for(arguments)
        known = {name for it in command.params for name in (*it.opts, *it.secondary_opts)}
        given = {word.partition("=")[0] for word in rest if re.match("--?[A-Za-z]", word)}
        assert given - {"--help"} <= known, arguments


def test_the_chart_takes_each_value_that_is_set(plane):
    helm = [words for words in LINES if words[:1] == ["helm"]]
    options = {pair for words in helm for pair in pairwise(words) if pair[0] == "--set"}
    assert options
    # One run for all, since Helm is slow to start. A later value hides only that of the same key.
    plane.helm("template", "muster", CHART, *(word for pair in sorted(options) for word in pair))


def test_the_repositorys_files_that_are_named_exist():
    named = {
        word for words in LINES for word in words if re.match("(examples|charts|tests)/", word)
    }
    assert named
    assert [path for path in sorted(named) if not (ROOT / path).exists()] == []
