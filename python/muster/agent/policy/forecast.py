"""Predicts the peak of a node's services: their recent peak, plus the rise that the day brings.

The peak of a whole day would leave every night unused, and the recent peak alone would be caught
out every morning. Only the rise is taken from earlier days, and not the level, so a service that
leaves the node frees its room within minutes.
"""

from dataclasses import dataclass, field

from muster.agent.policy.amounts import Amounts, most
from muster.config.colocation import Overcommit
from muster.config.values import seconds

SLOT_MINUTES = 15
SLOTS = 24 * 60 // SLOT_MINUTES
KEPT = 0.75
"""What a slot keeps of its excess over a quieter day, so that Monday outlasts a weekend."""


@dataclass
class Forecast:
    """Its fields are the checkpoint. Times are seconds since the epoch."""

    since: float | None = None
    """When the present unbroken run of samples began."""
    recent: dict[int, Amounts] = field(default_factory=dict)
    """The peak of each minute, by the minute's number, oldest first."""
    slot: int = 0
    """The number of the slot that is being filled."""
    filling: Amounts | None = None
    daily: dict[int, Amounts] = field(default_factory=dict)
    """The peak of each slot of the day, on earlier days."""

    def observe(self, now: float, services: Amounts, settings: Overcommit) -> None:
        minute = int(now // 60)
        oldest = int((now - seconds(settings.peak_window)) // 60)
        self.recent = {each: peak for each, peak in self.recent.items() if oldest <= each <= minute}
        if not self.recent or self.since is None or self.since > now:
            self.since = now
        self.recent[minute] = most([self.recent.get(minute, services), services])
        if minute // SLOT_MINUTES != self.slot:
            self._close_slot()
            self.slot = minute // SLOT_MINUTES
        self.filling = most([self.filling or services, services])

    def peak(self, now: float, settings: Overcommit) -> Amounts | None:
        """None until the node has been watched for long enough. Call `observe` first."""
        if self.since is None or now - self.since < seconds(settings.warm_up):
            return None
        level = most(self.recent.values())
        return Amounts(
            level.cpu + self._rise(now, seconds(settings.cpu_horizon)).cpu,
            level.memory + self._rise(now, seconds(settings.memory_horizon)).memory,
        )

    def _close_slot(self) -> None:
        if today := self.filling:
            excess = self.daily.get(self.slot % SLOTS, today).beyond(today)
            self.daily[self.slot % SLOTS] = Amounts(
                today.cpu + int(KEPT * excess.cpu), today.memory + int(KEPT * excess.memory)
            )
        self.filling = None

    def _rise(self, now: float, horizon: float) -> Amounts:
        last = min(int((now + horizon) // (60 * SLOT_MINUTES)), self.slot + SLOTS)
        ahead = self._known(range(self.slot, last + 1))
        # The slot before counts too, since this slot's own rise may still be to come.
        around = self._known(range(self.slot - 1, self.slot + 1))
        if not (horizon and ahead and around):
            return Amounts()
        return most(ahead).beyond(Amounts(*map(min, zip(*around, strict=True))))

    def _known(self, slots: range) -> list[Amounts]:
        return [self.daily[each % SLOTS] for each in slots if each % SLOTS in self.daily]
