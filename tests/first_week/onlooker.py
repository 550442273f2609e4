"""A watch of pods that knows nothing of Muster, and keeps each pod's story after it has gone."""

import threading
import time
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

from muster.objects import pods as facts
from muster.objects.amounts import requested
from muster.objects.names import GPU, SHARE_FRACTION


@dataclass
class Story:
    """Times are this machine's, as the watch showed each change."""

    pod: dict
    bound: float | None = None
    told_to_stop: float | None = None
    grace: int | None = None
    ended: float | None = None

    @property
    def job(self):
        return facts.labels(self.pod).get("job-name")

    @property
    def gpus(self):
        share = facts.annotations(self.pod).get(SHARE_FRACTION)
        return float(Fraction(share) if share else requested(self.pod).get(GPU, 0))

    @property
    def was_evicted(self):
        """By a scheduler, and not by a drain."""
        mark = facts.condition(self.pod, "DisruptionTarget")
        return bool(mark) and mark["reason"].endswith("ByScheduler")


class Onlooker:
    def __init__(self, api):
        self._api, self._stories, self._is_over = api, {}, False
        self._watch = api.watch("Pod", api.snapshot("Pod")[1])
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_over = True
        self._watch.interrupt()
        self._thread.join(10)

    def stories(self):
        return list(self._stories.copy().values())

    def evicted(self):
        return [each for each in self.stories() if each.was_evicted]

    def gpu_hours(self, until, whose):
        """By what `whose` says of each pod."""
        hours = Counter()
        for each in self.stories():
            if each.bound and each.gpus and facts.is_for_muster(each.pod):
                hours[whose(each.pod)] += each.gpus * ((each.ended or until) - each.bound) / 3600
        return hours

    def _follow(self):
        while True:
            for event in self._watch:
                self._note(event["object"], event["type"] == "DELETED")
                version = event["object"]["metadata"]["resourceVersion"]
            if self._is_over:
                return
            self._watch = self._api.watch("Pod", version)

    def _note(self, pod, is_gone):
        now, story = time.time(), self._stories.setdefault(pod["metadata"]["uid"], Story(pod))
        story.pod = pod
        if facts.node_of(pod) and not story.bound:
            story.bound = now
        if facts.is_terminating(pod) and not story.told_to_stop:
            story.told_to_stop, story.grace = now, pod["metadata"]["deletionGracePeriodSeconds"]
        if (is_gone or facts.has_ended(pod)) and not story.ended:
            story.ended = now
