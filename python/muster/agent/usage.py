"""Makes the node's NodeUsage from surveys, and says when one is due."""

from collections.abc import Sequence

import structlog
from pydantic import TypeAdapter, ValidationError

from muster.agent import metrics
from muster.agent.node.cgroup import Cgroup
from muster.agent.node.guard import Condition, Guard, Survey
from muster.agent.policy import lending
from muster.agent.policy.amounts import Amounts
from muster.agent.policy.forecast import Forecast
from muster.config import Settings
from muster.config.values import seconds
from muster.objects import Object
from muster.objects.times import timestamp

log = structlog.get_logger()

_CHECKPOINT = TypeAdapter(Forecast)
_MIB = 1 << 20


class Usage:
    def __init__(self, stored: Object) -> None:
        """`stored` is the status that the last agent wrote, if any."""
        self._forecast = Forecast()
        try:
            self._forecast = _CHECKPOINT.validate_json(stored.get("checkpoint", "{}"))
        except ValidationError as error:
            log.warning("the prediction starts afresh", cause=error.errors()[0]["msg"])
        self._stored_condition: Object = next(iter(stored.get("conditions", ())), {})
        self._surveys: list[Survey] = []
        self._peak: Amounts | None = None
        self._reclaimable: Amounts | None = None
        self._reported: tuple[Condition, Amounts | None] | None = None

    def add(self, survey: Survey, guard: Guard, settings: Settings, now: float) -> None:
        span = seconds(settings.agent.report_interval)
        self._surveys.append(survey)
        while sum(each.seconds for each in self._surveys[1:]) >= span:
            del self._surveys[0]
        self._peak = self._reclaimable = None
        if survey.services:
            self._forecast.observe(now, survey.services, settings.overcommit)
            self._peak = self._forecast.peak(now, settings.overcommit)
        if self._peak and settings.overcommit.enabled and guard.condition.is_true:
            services = (
                lending.Service(pod.request, survey.pods.get(pod.uid, Amounts()), pod.started)
                for pod in guard.pods
                if not (pod.is_batch or pod.is_terminating)
            )
            expected = lending.unsettled(services, now, settings)
            self._reclaimable = lending.reclaimable(guard.capacity, self._peak, expected, settings)
        _show(survey, self._reclaimable, guard.machine.pressure())

    def is_due(self, guard: Guard, settings: Settings) -> bool:
        if not self._reported:
            return True
        condition, before = self._reported
        if condition != guard.condition or (before is None) != (self._reclaimable is None):
            return True
        if before and lending.fell_sharply(guard.capacity, before, self._reclaimable or before):
            return True
        covered = sum(each.seconds for each in self._surveys)
        return covered + self._surveys[-1].seconds / 2 >= seconds(settings.agent.report_interval)

    def report(self, guard: Guard, now: float) -> Object:
        """The spec and status. CPU is the mean since the last report, and memory the latest."""
        surveys, self._surveys = self._surveys, []
        self._reported = guard.condition, self._reclaimable
        spec: Object = {
            "time": timestamp(now),
            "node": _quantities(_mean([(each.seconds, each.node) for each in surveys])),
            "pressure": guard.machine.pressure(),
            "pods": [
                {"namespace": pod.namespace, "name": pod.name}
                | _quantities(_mean([(s.seconds, s.pods[uid]) for s in surveys if uid in s.pods]))
                | _pressure_on(guard.placed[uid][1].group)
                for pod in guard.pods
                if (uid := pod.uid) in surveys[-1].pods
            ],
        }
        if surveys[-1].batch:
            batch = [(each.seconds, each.batch) for each in surveys if each.batch]
            spec["batch"] = _quantities(_mean(batch))
        if self._peak:
            spec["predictedPeak"] = _quantities(self._peak)
        if self._reclaimable:
            spec["reclaimable"] = _quantities(self._reclaimable)
        status = {
            "conditions": [self.condition(guard.condition, now)],
            "checkpoint": _CHECKPOINT.dump_json(self._forecast).decode(),
        }
        return {"spec": spec, "status": status}

    def report_again(self) -> None:
        self._reported = None

    def condition(self, condition: Condition, now: float) -> Object:
        before, status = self._stored_condition, str(condition.is_true)
        since = before.get("lastTransitionTime") if before.get("status") == status else None
        self._stored_condition = {
            "type": "Enforcing",
            "status": status,
            "reason": condition.reason,
            "message": condition.message,
            "lastTransitionTime": since or timestamp(now),
        }
        return self._stored_condition


def _mean(samples: Sequence[tuple[float, Amounts]]) -> Amounts:
    cpu = sum(span * each.cpu for span, each in samples) / sum(span for span, _ in samples)
    return Amounts(round(cpu), samples[-1][1].memory)


def _pressure_on(group: Cgroup) -> Object:
    felt = {resource: percent for resource, percent in group.pressure().items() if percent}
    return {"pressure": felt} if felt else {}


def _quantities(amounts: Amounts) -> dict[str, str]:
    return {"cpu": f"{amounts.cpu}m", "memory": f"{amounts.memory // _MIB}Mi"}


def _show(survey: Survey, reclaimable: Amounts | None, pressure: dict[str, float]) -> None:
    for gauge in (metrics.USE, metrics.RECLAIMABLE, metrics.PRESSURE):
        gauge.clear()
    for gauge, labels, amounts in (
        (metrics.USE, ["node"], survey.node),
        (metrics.USE, ["batch"], survey.batch),
        (metrics.RECLAIMABLE, [], reclaimable),
    ):
        if amounts:
            gauge.labels(*labels, "cpu").set(amounts.cpu / 1000)
            gauge.labels(*labels, "memory").set(amounts.memory)
    for resource, percent in pressure.items():
        metrics.PRESSURE.labels(resource).set(percent)
