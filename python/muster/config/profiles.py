"""A profile, which makes batch pods of the new pods that it selects."""

# Pydantic copies a mutable default, and Ruff cannot see that a Section is one of its models.
# ruff: noqa: RUF012

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import model_validator

from muster.config.section import Section
from muster.config.values import LabelKey, LabelValue, ObjectName


class Requirement(Section):
    key: LabelKey
    """The label."""

    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """What must be so of it."""

    values: list[LabelValue] = []
    """For `In` and `NotIn`."""

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"{self.operator} {'takes no' if self.values else 'needs'} values")
        return self

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class Selector(Section):
    match_labels: dict[LabelKey, LabelValue] = {}
    """Labels that it must have."""

    match_expressions: list[Requirement] = []
    """Requirements that must all hold."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            each.holds(labels) for each in self.match_expressions
        )


class BatchProfile(Section):
    namespaces: list[ObjectName] = []
    """The namespaces whose pods it is for. This or `namespaceSelector` is needed."""

    namespace_selector: Selector | None = None
    """Further namespaces, by their labels. `{}` means all."""

    pod_selector: Selector = Selector()
    """Which of their pods. By default all."""

    queue: LabelValue = ""
    """The queue of those pods that name none."""

    priority_class_name: ObjectName | None = None
    """The PriorityClass that they get in place of their own."""

    scheduler_name: ObjectName | None = None
    """The scheduler that they get in place of their own. By default this Muster."""
