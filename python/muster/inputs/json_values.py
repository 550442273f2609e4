"""Reads JSON values that follow one another, as jq prints them. Only one at a time is held."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import orjson

from muster.inputs import InputError, limits
from muster.inputs.limits import DocumentLimits

_SPACE = re.compile(r"\s*")


class JsonError(InputError):
    line = 1


def number(text: str) -> float:
    """As kubectl sends it. `2.0` is 2, so a field for whole numbers takes it."""
    if not math.isfinite(value := float(text)):
        _refuse(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def _integer(text: str) -> float:
    return int(text) if len(text) < 19 else number(text)


def _refuse(_: str) -> NoReturn:
    raise ValueError("a number is too large, or is no number")


PLAIN = json.JSONDecoder(parse_constant=_refuse)
TYPED = json.JSONDecoder(parse_int=_integer, parse_float=number, parse_constant=_refuse)
AS_TEXT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_refuse)


def json_values(
    pieces: Iterator[str], origin: object, within: DocumentLimits, decoder: json.JSONDecoder = PLAIN
) -> Iterator[tuple[int, Any]]:
    """Each with its line. Pieces of the text should end where lines do.

    `within` holds for each value with the blanks before it, and for each piece.
    """
    held, end, line = "", 0, 1
    while True:
        start = _end_of_blanks(held, end)
        try:
            value, after = decoder.raw_decode(held, start)
        except RecursionError:
            raise limits.NESTING.refusal(f"{origin}, line {line}") from None
        except ValueError as error:
            fault = line + held.count("\n", end, getattr(error, "pos", start))
            held, end = held[end:], 0
            # Twice as much each time, so that little is parsed again.
            if more := _more_than(min(len(held), within.size.most - len(held)), pieces):
                held += more
                _check(held, f"{origin}, line {line}", within)
                continue
            if not held.strip():
                return
            problem = getattr(error, "msg", error)
            refusal = JsonError(f"{origin}, line {fault}: not valid JSON: {problem}")
            refusal.line = fault
            raise refusal from None
        yield line + held.count("\n", end, start), value
        line, end = line + held.count("\n", end, after), after


def check_value(value: Any, place: object) -> None:
    """That it is fit to be handed on. Python's decoder takes more than others do."""
    level = [value]
    for _ in range(limits.NESTING.most):
        groups = (each for each in level if isinstance(each, dict | list))
        level = [part for it in groups for part in (it.values() if isinstance(it, dict) else it)]
        if not level:
            break
    if any(isinstance(each, dict | list) for each in level):
        raise limits.NESTING.refusal(place)
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        problem = "a backslash escape in it names no character, or a number is too large"
        raise InputError(f"{place}: {problem}") from None


def _more_than(length: int, pieces: Iterator[str]) -> str:
    taken = []
    for piece in pieces:
        taken.append(piece)
        if (length := length - len(piece)) < 0:
            break
    return "".join(taken)


def _end_of_blanks(text: str, start: int) -> int:
    blanks = _SPACE.match(text, start)
    return blanks.end() if blanks else start


def _check(text: str, place: str, within: DocumentLimits) -> None:
    within.size.check(len(text), place)
    if len(text) > within.values.most:
        # Each value in a list or a mapping follows one of these.
        within.values.check(sum(map(text.count, ",[{")), place)
