"""Generates the pages in docs/reference from the source. Run this file, or `make generate`."""

import importlib
import json
import re
import subprocess
import textwrap
from collections import Counter
from pathlib import Path
from typing import Literal, get_args, get_origin

import prometheus_client
import typer
import yaml
from prometheus_client.metrics import MetricWrapperBase

from muster import _native
from muster.cli import app
from muster.config import Section, Settings, parse_settings
from muster.objects.manifests import node, queue
from muster.objects.names import GPU
from muster.sandbox import binaries

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "muster"
FOLDER = ROOT / "docs" / "reference"

MUSTERS_OWN_KINDS = ("GangRecord", "UsageDay", "UsageRecord")
"""Their fields are no interface, and are not listed."""
STANDARD_FIELDS = ("conditions", "namespaceSelector", "podSelector")
"""Kubernetes defines what is inside these."""
OPEN_LABELS = ("queue", "resource", "flavor")
"""The values of these metric labels are the cluster's own names."""

_FILL = textwrap.TextWrapper(120, break_long_words=False, break_on_hyphens=False).fill


class UndescribedError(Exception):
    pass


def described(name, text):
    if not (text or "").strip():
        raise UndescribedError(f"{name} has no description; write one where it is defined")
    return " ".join(text.split())


def code(value):
    """As it is written in YAML."""
    if not isinstance(value, str) or not value:
        value = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=999)[1:-2]
    return f"`{value}`"


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def page(title, source, *parts):
    notice = f"<!-- Generated from {source} by `make generate`. Do not edit. -->"
    filled = (it if it.startswith("|") else _FILL(it) for it in parts)
    return "\n\n".join([notice, f"# {title}", *filled]) + "\n"


def settings():
    parts, loose = [], []
    for field in Settings.model_fields.values():
        (_, _, meaning), *inner = rows = list(_setting_rows(field, ""))
        if inner:
            heads = ["Key", "Default", "Meaning"]
            parts += [f"## `{field.alias}`", meaning, table(heads, inner)]
        else:
            loose += rows
    return page(
        "Settings",
        "python/muster/config",
        "These are the keys of the Helm value `config`. [Operations](../operations.md#change-a-"
        "setting) says how to change them. A key that is left blank takes its default.",
        "A duration is `0`, or whole numbers of up to six digits with the units `d`, `h`, `m`, `s`"
        " and `ms`, such as `90s`, `1h30m` or `7d`. A bare number means the same as a quoted one,"
        " but Helm reads `12.10` as `12.1` before Muster sees it, so quote such label values.",
        table(["Key", "Default", "Meaning"], loose),
        *parts,
    )


def _setting_rows(field, prefix):
    name = prefix + field.alias
    types = list(_types_in(field.annotation))
    meaning = described(f"the setting {name}", field.description)
    choices = [each for it in types if get_origin(it) is Literal for each in get_args(it)]
    if any(each not in meaning for each in map(code, choices)):
        meaning += f" Choices: {', '.join(map(code, choices))}."
    if field.is_required():
        default = "Required"
    else:
        default = "" if isinstance(field.default, Section | None) else code(field.default)
    yield code(name), default, meaning

    if field.alias not in STANDARD_FIELDS:
        step = {dict: ".NAME.", list: "[]."}.get(get_origin(field.annotation), ".")
        for section in (it for it in types if isinstance(it, type) and issubclass(it, Section)):
            for inner in section.model_fields.values():
                yield from _setting_rows(inner, name + step)


def _types_in(annotation):
    yield annotation
    for each in get_args(annotation):
        yield from _types_in(each)


def values():
    text = (CHART / "values.yaml").read_text()
    schema = json.loads((CHART / "values.schema.json").read_text())

    def comment_above(key):
        above = "".join(text.splitlines(keepends=True)[: key.start_mark.line])
        return re.sub(r"(?m)^ *#", "", re.search(r"(?m)(^ *#.*\n)*\Z", above)[0])

    def rows(mapping, defaults, schema, prefix):
        for key, value in mapping.value:
            name, default = prefix + key.value, defaults[key.value]
            inner = schema["properties"][key.value]
            if default and "properties" in inner:
                yield from rows(value, default, inner, f"{name}.")
            else:
                yield code(name), code(default), described(f"the value {name}", comment_above(key))

    found = rows(yaml.compose(text), yaml.safe_load(text), schema, "")
    return page(
        "Helm values",
        "charts/muster/values.yaml",
        "Helm refuses a misspelt value or a bad [setting](settings.md) before it changes anything.",
        table(["Value", "Default", "Meaning"], found),
    )


def resources():
    command = [binaries.fetch() / "helm", "template", "muster", CHART]
    rendered = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    objects = filter(None, yaml.load_all(rendered, yaml.CSafeLoader))
    definitions = [each["spec"] for each in objects if each["kind"] == "CustomResourceDefinition"]
    definitions.sort(key=lambda it: (it["names"]["kind"] in MUSTERS_OWN_KINDS, it["names"]["kind"]))

    kinds, parts = [], []
    for definition in definitions:
        names, schema = definition["names"], definition["versions"][0]["schema"]["openAPIV3Schema"]
        title = kind = names["kind"]
        if kind not in MUSTERS_OWN_KINDS:
            title = f"[{kind}](#{kind.lower()})"
            halves = [half for half in ("spec", "status") if half in schema["properties"]]
            rows = [row for it in halves for row in _field_rows(schema["properties"][it], kind, it)]
            parts += [f"## {kind}", table(["Field", "Type", "Meaning"], rows)]
        short = ", ".join(map(code, names.get("shortNames", ())))
        kinds.append(
            (title, short, definition["scope"], described(kind, schema.get("description")))
        )
    return page(
        "Custom resources",
        "charts/muster/templates/crds",
        "All are in `muster.sh/v1alpha1`. You write Queues, PodGroups and Reservations, and Muster"
        " writes the rest. An amount is a Kubernetes quantity, and a bare number such as `0.3`"
        " works like a quoted one. A duration is written as `90s`, `1h30m` or `7d`. Neither may be"
        " negative.",
        table(["Kind", "Short name", "Scope", "What it is"], kinds),
        *parts,
    )


def _field_rows(schema, kind, path):
    if "items" in schema:
        yield from _field_rows(schema["items"], kind, f"{path}[]")
    if isinstance(schema.get("additionalProperties"), dict):
        yield from _field_rows(schema["additionalProperties"], kind, f"{path}.NAME")
    for key, inner in schema.get("properties", {}).items():
        name = f"{path}.{key}"
        shape = _shape(inner) + (", required" if key in schema.get("required", ()) else "")
        yield code(name), shape, described(f"{kind}'s field {name}", inner.get("description"))
        if key not in STANDARD_FIELDS:
            yield from _field_rows(inner, kind, name)


def _shape(schema):
    if "enum" in schema:
        return ", ".join(map(code, schema["enum"]))
    if "additionalProperties" in schema:
        return "map"
    if schema.get("format") == "date-time":
        return "time"
    return {"array": "list", None: "string or number"}.get(schema.get("type"), schema.get("type"))


def commands():
    found = dict(_commands_in(typer.main.get_command(app), "muster"))
    rows = {
        name: [_option_row(name, command, it) for it in command.params if not it.hidden]
        for name, command in found.items()
    }
    uses = Counter(row for each in rows.values() for row in each)
    common = [row for row, count in uses.items() if count > 3]
    heads, parts = ["Option", "Default", "Meaning"], []
    for name, command in found.items():
        parts += [f"## `{name}`", described(name, command.help)]
        if own := [row for row in rows[name] if row not in common]:
            parts.append(table(heads, own))
        if shared := [re.search("--[-a-z]+", row[0])[0] for row in rows[name] if row in common]:
            parts.append(f"Common options: {', '.join(map(code, shared))}.")
    return page(
        "Commands",
        "python/muster/cli",
        "The exit status is 2 for bad input, and 1 for any other failure. With `MUSTER_DEBUG=1`, an"
        " unexpected failure shows where it happened.",
        "## Common options",
        table(heads, common),
        *parts,
    )


def _commands_in(command, name):
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from _commands_in(inner, f"{name} {word}")


def _option_row(name, command, parameter):
    choices = [each.value for each in parameter.shell_complete(typer.Context(command), "")]
    value = parameter.metavar or "|".join(choices)
    if parameter.param_type_name == "argument":
        spelling, is_flag = value or parameter.name.upper(), False
    else:
        is_flag = parameter.is_flag
        flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
        spelling = flags if is_flag else f"{flags} {value or parameter.name.upper()}"
    default = "" if parameter.default in (None, "") or is_flag else code(str(parameter.default))
    if is_flag and parameter.default:
        default = "On"
    if parameter.envvar:
        default = f"`${parameter.envvar}`, or {default}"
    meaning = described(f"{name} {spelling}", parameter.help)
    return code(spelling), "Required" if parameter.required else default, meaning


def metrics():
    heads, python = ["Metric", "Type", "Labels", "Meaning"], sorted(_python_metric_rows())
    of_agent = [row for row in python if row[0].startswith("`muster_agent_")]
    rules = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())["groups"][0]["rules"]
    return page(
        "Metrics and alerts",
        "the metrics' help texts and charts/muster/files/alerts.yaml",
        "## Of the leader",
        "Only the leader serves these, so a sum over replicas counts nothing twice. The counters"
        " start from zero each time a replica wins the lease, or `takeOver` or `owners` changes."
        " The gauges are absent while it is listing the cluster.",
        table(heads, sorted(map(_engine_metric_row, engine_metrics()))),
        "## Of every replica",
        "These come beside the usual `process_` and `python_` families.",
        table(heads, [row for row in python if row not in of_agent]),
        "## Of the node agent",
        table(heads, of_agent),
        "## Alerts",
        "[`alerts.yaml`](../../charts/muster/files/alerts.yaml) has their expressions.",
        table(["Alert", "Severity", "After", "Meaning", "Next step"], map(_alert_row, rules)),
    )


def engine_metrics():
    """Of an engine with a node, and a queue that has every kind of figure."""
    terms = {"guarantee": {GPU: 1}, "limit": {GPU: 1}}
    objects = {
        "/api/v1/nodes": node("node", 1),
        "/apis/muster.sh/v1alpha1/queues": queue("queue", flavors={"any": terms}, **terms),
    }
    engine = _native.Engine("muster-system", "reference")
    engine.configure(parse_settings("flavors: {any: {nodeSelector: {}}}").to_json())
    for kind, path, _, _ in engine.sources():
        items = [objects[path]] if path in objects else []
        for each in items:
            each["metadata"]["uid"] = kind
        engine.begin_sync(kind)
        engine.sync(kind, json.dumps({"metadata": {}, "items": items}).encode())
    engine.step(0, [], 0)
    return json.loads(engine.query("metrics"))


def _engine_metric_row(family):
    seen = {}
    for sample in family["samples"]:
        for label, value in sample["labels"].items():
            seen.setdefault(label, []).append(value)
    labels = "; ".join(
        code(label) + ("" if label in OPEN_LABELS else f": {', '.join(sorted(seen[label]))}")
        for label in seen
    )
    return code(family["name"]), family["type"], labels, described(family["name"], family["help"])


def _python_metric_rows():
    found, package = set(), ROOT / "python"
    for file in package.rglob("*.py"):
        if prometheus_client.__name__ in file.read_text():
            module = importlib.import_module(".".join(file.relative_to(package).parts)[:-3])
            found |= {it for it in vars(module).values() if isinstance(it, MetricWrapperBase)}
    for metric in found:
        [family] = metric.describe()
        name = family.name + ("_total" if family.type == "counter" else "")
        meaning = described(name, family.documentation).removesuffix(".") + "."
        yield code(name), family.type, ", ".join(map(code, metric._labelnames)), meaning


def _alert_row(rule):
    def words(annotation):
        text = described(rule["alert"], rule["annotations"].get(annotation))
        text = re.sub(r"\{\{ with .*\{\{ end \}\}", "", text)
        text = re.sub(r"\{\{ \$value.*?\}\}", "*N*", text)
        return re.sub(r"\{\{ \$labels\.(\w+) \}\}", lambda it: f"*{it[1].upper()}*", text)

    severity = rule["labels"]["severity"]
    return code(rule["alert"]), severity, rule["for"], words("summary"), words("description")


PAGES = {
    FOLDER / f"{it.__name__}.md": it for it in (settings, values, resources, commands, metrics)
}

if __name__ == "__main__":
    for file, generate in PAGES.items():
        file.write_text(generate())
