"""What the engine reads of the kinds that own pods: the paths in their rows, and no more."""

import json

from muster import _native
from muster.config import Settings
from muster.config.owners import OwnerKind, Role
from muster.snapshots.pod_shapes import CONDITION, METADATA, TEMPLATE
from muster.snapshots.shapes import EACH, Shape, at, fields, merged, whole

_ANY = fields(
    metadata=METADATA,
    spec=fields(runtimePatches=fields("manager")),
    status=fields(conditions=CONDITION),
)
_JOB = fields(
    spec=fields(
        "activeDeadlineSeconds backoffLimit backoffLimitPerIndex completions completionMode",
        podFailurePolicy=fields(rules=fields("action", onPodConditions=fields("type status"))),
    ),
    status=fields("startTime completionTime active failed succeeded failedIndexes"),
)


def owner_kinds(settings: Settings) -> list[OwnerKind]:
    """The built-in rows and the operator's, which replace those of the same kind and version."""
    rows = [*map(OwnerKind.model_validate, json.loads(_native.owner_kinds())), *settings.owners]
    return list({(row.api_version, row.kind): row for row in rows}.values())


def owner_shape(row: OwnerKind, table: list[OwnerKind]) -> Shape:
    parts = [_ANY, _described(row)]
    if (row.api_version, row.kind) == ("batch/v1", "Job"):
        parts.append(_JOB)
    if row.makes and row.makes.spec:
        for made in (_described(each) for each in table if each.kind == row.makes.kind):
            if isinstance(made, dict):
                parts.append(at(row.makes.spec, made.get("spec", {})))
    return merged(*parts)


def _described(row: OwnerKind) -> Shape:
    conditions = (*row.one_by_one_if, *row.suspend_if, *row.finished_if, row.managed_by)
    paths = (*row.minimum, row.segment_size, row.queue, row.priority_class, row.suspend)
    return merged(_scalars(*paths, *conditions), *map(_role, row.roles))


def _role(role: Role) -> Shape:
    # A condition is looked for in the role's entry, and then in the whole object.
    conditions = _scalars(*role.skip_if, *role.elastic_if, *role.later_if, *role.first_alone_if)
    counts = (*role.replicas, *role.pods_each, role.min_replicas, role.completions)
    entry = merged(
        conditions,
        _scalars(*counts, role.scheduler, role.name_at if role.each else None),
        _within(role.template, TEMPLATE),
        _within(role.replica_template, fields(metadata=METADATA)),
        _within(role.after, whole),
    )
    if role.each:
        entry = at(role.each, {EACH: entry})
    elif role.at:
        entry = at(role.at, entry)
    return merged(entry, conditions, _within(role.statuses, fields("name succeeded")))


def _within(path: str | None, shape: Shape) -> Shape:
    return at(path, shape) if path else {}


def _scalars(*paths: str | None) -> Shape:
    """Each is a path, or a condition on one."""
    return merged(*(at(path.removeprefix("!").partition("=")[0], {}) for path in paths if path))
