"""What the fuzz tests share. Each runs a few examples, and always the same.

MUSTER_FUZZ=100 runs a hundred times as many, and others each time.
"""

import copy
import os
import re

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

_TIMES = int(os.environ.get("MUSTER_FUZZ", "0"))

ODD_WORDS = [
    *("", " ", "0", "-1", "0.5", "1e9", "1e-9", "1e99", "1e999", "9" * 19, "9" * 400, "9" * 5000),
    *("nan", "inf", "null", "true", "\0", "\x1b", "\r", "\n", "\t", "\x85", "\u0663", "\u00b2"),
    *(
        "é",
        "\U0001f680",
        "\ufeff",
        "/",
        "..",
        "?",
        "*",
        '"',
        "'",
        ",",
        "|",
        ";",
        "=",
        "#",
        "x" * 300,
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1970-01-01", "999999d", "1ms"),
]
SYNTAX = [
    *("&a ", "*a", "<<: ", "!!int ", "!!set ", "!!binary ", "!x ", "? ", "- ", ": ", "~", "---\n"),
    *("[", "]", "{", "}", '"\\ud800"', "NaN", "%YAML 9.9\n", "|\n", "0x_", "\udcff"),
]
ODD_VALUES = [
    *ODD_WORDS,
    *(None, True, 0, -1, 0.5, 2**31, 2**63, -(2**63), 10**30, 10**400, 1e308),
    *([], {}, [None], [[]], [{}], ["a"], {"a": None}, {"": {}}, {"name": 1}, "\ud800"),
]


def fuzz(examples):
    return settings(
        max_examples=examples * (_TIMES or 1),
        derandomize=not _TIMES,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def garbled(draw, text, words=(*ODD_WORDS, *SYNTAX)):
    """The text with a few of its words and marks replaced, added or cut."""
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(pieces)))
        word = draw(st.sampled_from(words) | st.sampled_from(pieces or [""]))
        pieces[start : start + draw(st.sampled_from([1, 1, 1, 0, 3, 20]))] = [word]
    return "".join(pieces)


@st.composite
def altered(draw, document):
    """A copy of a JSON value in which a few parts are other values, or are gone."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 2))):
        if places := list(_places(document)):
            holder, key = places[draw(st.integers(0, len(places) - 1))]
            value = draw(st.sampled_from([..., *ODD_VALUES]))
            if value is ...:
                del holder[key]
            elif isinstance(holder, dict) and isinstance(value, str) and draw(st.booleans()):
                holder[value] = holder.pop(key)
            else:
                holder[key] = copy.deepcopy(value)
    return document


def saved(file, text):
    file.write_bytes(text.encode(errors="surrogateescape"))
    return file


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
