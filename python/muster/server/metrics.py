"""The engine's metrics as Prometheus families."""

import json
from collections.abc import Callable, Iterator

from prometheus_client import Metric
from prometheus_client.registry import Collector


class EngineCollector(Collector):
    def __init__(self, query: Callable[[], str]) -> None:
        self._query = query

    def collect(self) -> Iterator[Metric]:
        for family in json.loads(self._query()):
            name, kind = family["name"], family["type"]
            # The library names a counter's family without the suffix that its samples carry.
            stem = name.removesuffix("_total") if kind == "counter" else name
            metric = Metric(stem, family["help"], kind)
            for sample in family["samples"]:
                metric.add_sample(name, dict(sample["labels"]), sample["value"])
            yield metric
