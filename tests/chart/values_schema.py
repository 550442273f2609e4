"""Generates the chart's values schema. Run this file after changing a setting or a value."""

import json
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from muster.config import Settings
from muster.config.pool import NAME_PATTERN

CHART = Path(__file__).parents[2] / "charts" / "muster"
SCHEMA_FILE = CHART / "values.schema.json"

TEXT = {"type": "string"}
PATH = {"type": "string", "pattern": "^/.+"}
FLAG = {"type": "boolean"}
PORT = {"type": "integer", "minimum": 1024, "maximum": 65535, "not": {"const": 8080}}
COUNT = {"type": "integer", "minimum": 0}
MAPPING = {"type": "object"}
TEXT_MAPPING = {"type": "object", "additionalProperties": TEXT}
TEXTS = {"type": "array", "items": TEXT}
MAPPINGS = {"type": "array", "items": MAPPING}


def section(**properties):
    return {"type": "object", "additionalProperties": False, "properties": properties}


class ForHelm(GenerateJsonSchema):
    def field_title_should_be_set(self, schema):
        return False

    def dict_schema(self, schema):
        return {
            "type": "object",
            "propertyNames": self.generate_inner(schema["keys_schema"]),
            "additionalProperties": self.generate_inner(schema["values_schema"]),
        }


def for_helm(schema, definitions):
    """Inline the references, and let a section be blank as `parse_settings` does."""
    if isinstance(schema, list):
        return [for_helm(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        target = definitions[schema["$ref"].rpartition("/")[2]]
        schema = {**target, **schema, "type": ["object", "null"]}
        schema = {key: schema[key] for key in schema if key not in ("$ref", "title", "default")}
    inlined = {key: for_helm(value, definitions) for key, value in schema.items()}
    if "$ref" in schema.get("items", ()):
        inlined["items"]["type"] = "object"  # A blank row is no row.
    return inlined


def generate():
    settings = Settings.model_json_schema(schema_generator=ForHelm)
    definitions = settings.pop("$defs") | {"Settings": settings}
    values = section(
        config=for_helm({"$ref": "Settings"}, definitions),
        pool={"type": "string", "pattern": f"^({NAME_PATTERN})?$"},
        installCRDs={"enum": ["auto", True, False]},
        features=section(
            admission=FLAG, shares=FLAG, volumes=FLAG, devices=FLAG, operators=FLAG, dialects=FLAG
        ),
        image=section(
            repository=TEXT, tag=TEXT, pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]}
        ),
        imagePullSecrets={"type": "array", "items": section(name=TEXT)},
        replicas=COUNT,
        resources=MAPPING,
        priorityClassName=TEXT,
        nodeSelector=TEXT_MAPPING,
        tolerations=MAPPINGS,
        affinity=MAPPING,
        podAnnotations=TEXT_MAPPING,
        podLabels=TEXT_MAPPING,
        podSecurityContext=MAPPING,
        podDisruptionBudget=section(enabled=FLAG),
        serviceMonitor=section(enabled=FLAG, interval=TEXT, labels=TEXT_MAPPING),
        prometheusRule=section(enabled=FLAG, labels=TEXT_MAPPING),
        grafanaDashboard=section(
            enabled=FLAG, namespace=TEXT, labels=TEXT_MAPPING, annotations=TEXT_MAPPING
        ),
        queries=section(enabled=FLAG, port=PORT),
        criticalPodQuota=section(enabled=FLAG, pods=COUNT),
        webhook=section(
            enabled=FLAG,
            failurePolicy={"enum": ["Ignore", "Fail"]},
            timeoutSeconds={"type": "integer", "minimum": 1, "maximum": 30},
            port=PORT,
            url={"type": "string", "pattern": "^(https://[^/?#@ ]+)?$"},
            certManager=section(enabled=FLAG, issuerRef=section(name=TEXT, kind=TEXT, group=TEXT)),
        ),
        admissionPolicy=section(
            enabled=FLAG,
            requireQueue=section(enabled=FLAG, resources=TEXTS, exemptNamespaces=TEXTS),
        ),
        agent=section(
            enabled=FLAG,
            cgroupRoot=PATH,
            stateDir=PATH,
            cpuManagerState={"type": "string", "pattern": "^(/.+)?$"},
            resources=MAPPING,
            priorityClassName=TEXT,
            nodeSelector=TEXT_MAPPING,
            tolerations=MAPPINGS,
            podAnnotations=TEXT_MAPPING,
            securityContext=MAPPING,
        ),
        # Helm passes these two to a chart that is another's dependency.
        **{"global": MAPPING, "enabled": FLAG},
    )
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", **values}
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(generate())
