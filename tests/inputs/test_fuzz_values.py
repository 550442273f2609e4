"""Each parser reads what another program wrote, or agrees with one that shares no code with it."""

import csv
import io
import json
import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction

import pytest
import yaml
from fuzzing import ODD_WORDS, fuzz, garbled, saved
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from muster import _native
from muster.agent.node.files import cpu_list, cpus_in
from muster.config import PositiveDuration, Settings
from muster.config.values import seconds
from muster.inputs import InputError, limits
from muster.inputs.csv_table import Layout, Table
from muster.inputs.documents import documents_in
from muster.inputs.json_values import json_values
from muster.inputs.limits import LimitError
from muster.inputs.yaml_documents import yaml_documents
from muster.objects.manifests import node, pod
from muster.objects.quantities import quantity
from muster.simulator.clock import START_MS
from muster.simulator.cluster import VirtualCluster
from muster.simulator.traces.files import read_trace
from muster.simulator.traces.job import DateOrder, Reading
from muster.usage.day import pack, unpack

TEXT = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(ODD_WORDS[:9])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**17), 10**17) | st.just(0.25) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "table.csv"


def joined(*choices):
    return st.tuples(*map(st.sampled_from, choices)).map("".join)


QUANTITIES = joined(
    ["", "", "", "+", "-"],
    ["", "0", "1", "7", "012", "1536", "9" * 30, "\u0663"],
    ["", "", ".", ".5", ".001", ".1234567891", "..", ",5"],
    [*"numkMGTPEK", "", "Ki", "Mi", "Ei", "ki", "e", "e3", "E-3", "e+30", "e-999999999", "e3Ki"],
) | st.text("0123456789.+-eEKim", max_size=6)


@fuzz(100)
@given(QUANTITIES)
def test_python_and_the_engine_read_a_quantity_alike(text):
    foreign = {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "Queue",
        "metadata": {"name": "q"},
        "spec": {"capability": {"cpu": text}},
    }
    (made,) = json.loads(_native.migrate(json.dumps([foreign]).encode()))["queues"] or [{}]
    written = made.get("spec", {}).get("limit", {}).get("cpu")
    if (amount := quantity(text)) is None:
        assert written is None
    else:
        # The engine counts whole billionths, and no further than this.
        assert quantity(written) == min(Fraction(math.ceil(amount * 10**9), 10**9), 10**21)


TERMS = joined(["0", "1", "090", "1500", "999999", "1.5", ""], ["d", "h", "m", "s", "ms", "", " "])


@fuzz(40)
@given(st.lists(TERMS, min_size=1, max_size=2).map("".join))
@example("1h30m500ms")
def test_a_duration_that_settings_take_is_as_long_to_the_engine(text):
    try:
        TypeAdapter(PositiveDuration).validate_python(text)
    except ValidationError:
        return
    cluster = VirtualCluster([node("n"), pod("p", max_runtime=text)], Settings())
    cluster.run(2**60, lambda: cluster.api.evictions)
    # Kubernetes keeps a start to the second, and the engine allows for the rest of that.
    assert 0 <= cluster.clock.now - START_MS - round(1000 * seconds(text)) < 1000


@fuzz(40)
@given(st.lists(JSON, min_size=1), st.sampled_from([None, True, False]), st.booleans())
def test_yaml_reads_back_as_it_was_written(value, flow, unicode):
    # PyYAML leaves `1e9` bare, which kubectl takes for a number.
    text = yaml.safe_dump(value, default_style='"', default_flow_style=flow, allow_unicode=unicode)
    assert [each.value for each in documents_in(text, "", limits.MANIFESTS, typed=True)] == [value]


@fuzz(40)
@given(st.lists(st.lists(st.integers(0, 9), max_size=3), min_size=1, max_size=6))
def test_aliases_count_as_what_they_stand_for(picks):
    parts = ["x"]
    for each in picks:
        parts.append([parts[index % len(parts)] for index in each])

    def count(value):
        return 1 + sum(map(count, value)) if isinstance(value, list) else 1

    def read(most):
        within = limits.MANIFESTS._replace(values=limits.MANIFESTS.values._replace(most=most))
        return [each.value for each in yaml_documents(yaml.safe_dump(parts), "", within)]

    assert read(count(parts)) == [parts]
    with pytest.raises(LimitError):
        read(count(parts) - 1)


@pytest.mark.parametrize("form", ["{}{}", "{}&a {}", "[&a {1}, {0}*a]"], ids=str)
def test_nesting_is_refused_from_one_level_past_the_limit(form):
    def read(levels):
        outer = levels - 50 - form.startswith("[")
        text = form.format("[" * outer, "[" * 50 + "]" * 50) + "]" * outer
        return list(documents_in(text, "", limits.MANIFESTS, typed=True))

    assert read(limits.NESTING.most)
    with pytest.raises(LimitError):
        read(limits.NESTING.most + 1)


@fuzz(40)
@given(
    st.lists(st.tuples(st.lists(JSON, max_size=2), st.sampled_from([None, 1]), st.integers(0, 2)))
)
def test_json_values_come_with_their_lines_however_the_text_is_cut(values):
    text, wanted = "", []
    for value, indent, breaks in values:
        wanted.append((text.count("\n") + 1, value))
        text += json.dumps(value, indent=indent) + "\n" * breaks
    for pieces in ([text], text):
        assert list(json_values(iter(pieces), "", limits.MANIFESTS)) == wanted


CELL = st.text('ab1 ,;|\t"\né\0', max_size=5).map(str.strip)


@fuzz(40)
@given(
    st.lists(st.tuples(CELL, CELL).filter(any), min_size=1, max_size=3),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_table_reads_back_as_it_was_written(file, rows, delimiter, ending):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=csv.QUOTE_ALL)
    writer.writerows([("one", "two"), *rows])
    table = Table(saved(file, text.getvalue()), Layout(("one", "two")))
    assert [(row.text("one"), row.text("two")) for row in table.rows] == rows


@fuzz(40)
@given(st.integers(0, 10**12), st.integers(0, 4), st.sampled_from([",.", ".,", " ,", "'.", "_."]))
def test_a_number_is_read_rightly_or_called_ambiguous(file, digits, places, marks):
    whole, part = divmod(digits, 10**places)
    text = f"{whole:,}" + (f".{part:0{places}}" if places else "")
    text = text.translate(str.maketrans(",.", marks)).replace("_", "")
    (row,) = Table(saved(file, f"one;two\n{text};"), Layout(("one", "two"))).rows
    try:
        outcome = row.number("one")
    except InputError as error:
        outcome = str(error)
    assert outcome == Fraction(digits, 10**places) or "in two ways" in outcome


DATES = {
    "%Y-%m-%dT%H:%M:%S%z": None,
    "%Y/%m/%d %H:%M:%S %z": None,
    "%a, %d %b %Y %H:%M:%S %z": None,
    "%B %d, %Y %I:%M:%S %p %z": None,
    "%d.%m.%Y %H.%M.%S %z": DateOrder.DMY,
    "%m/%d/%y %I:%M:%S %p %z": DateOrder.MDY,
}
DURATIONS = [
    "{all}",
    "{all}.0s",
    "{d}d{h}h{m}m{s}s",
    "{d} days {h} hours {m} min {s} sec",
    "{d}-{h:02}:{m:02}:{s:02}",
    "{d} days, {h}:{m:02}:{s:02}",
]


@fuzz(40)
@given(
    st.integers(946_800_000, 4_000_000_000),
    st.integers(-48, 56),
    st.sampled_from(list(DATES)),
    st.integers(1, 3650 * 86400),
    st.sampled_from(DURATIONS),
)
def test_a_trace_gives_back_its_times(file, moment, quarters, date, length, duration):
    zone = timezone(timedelta(minutes=15 * quarters))
    submit = datetime.fromtimestamp(moment, UTC).astimezone(zone).strftime(date)
    days, hours, minutes = length // 86400, length // 3600 % 24, length // 60 % 60
    ran = duration.format(all=length, d=days, h=hours, m=minutes, s=length % 60)
    saved(file, f"job;submit;duration;gpus\na;{submit};{ran};1")
    (job,) = read_trace([file], Reading(DATES[date])).jobs
    assert (job.submit, job.duration) == (moment, length)


@fuzz(50)
@given(garbled("Mon, 16 Mar 2026 02:30:00.5 PM UTC+1") | garbled("2026-03-16T14:30:00+01:00"))
def test_any_date_is_read_or_refused(file, date):
    with suppress(InputError):
        saved(file, f"job|submit|duration|gpus\na|{date}|1|1")
        assert 0 <= read_trace([file], Reading()).jobs[0].submit < 10**10


@fuzz(30)
@given(st.lists(st.sampled_from([0, 0, 7, 10**17]), min_size=24, max_size=24))
def test_a_days_hours_read_back(hours):
    assert unpack(pack(hours)) == hours
    assert unpack(" ".join(map(str, hours)) + " 1x99" * 1000) == hours


@fuzz(30)
@given(st.frozensets(st.integers(0, 20)))
def test_a_list_of_cpus_reads_back(cpus):
    assert cpus_in(cpu_list(cpus)) == cpus
