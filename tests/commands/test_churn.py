import sys

import pytest

from bench.churn import trial
from bench.churn.trend import Sample, trend
from muster.sandbox import SandboxError

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")


def test_a_leak_is_told_from_a_warm_up():
    def samples(mib_at):
        return [Sample(each, 1024 * each, mib_at(each)) for each in range(30)]

    assert trend(samples(lambda each: 90 + min(each, 10))).growth_percent == pytest.approx(0)
    leak = trend(samples(lambda each: 90 + each))
    assert (leak.growth_percent, leak.bytes_a_bind) == pytest.approx((19, 1024))
    with pytest.raises(SandboxError, match="no pod was bound"):
        trend([Sample(each, 5, 90) for each in range(30)])


@needs_linux
def test_a_brief_churn_on_the_api_server_is_sampled(plane, api, monkeypatch):
    monkeypatch.setattr(trial, "TURN_SECONDS", 0.5)
    try:
        samples, flow = trial.run(plane, seconds=2, seed=0)
    finally:
        api.delete("PriorityClass", "high")
    assert len(samples) == 5
    assert all(each.binds and each.resident_mib > 20 for each in samples)
    assert (flow["queues"], flow["questions answered"]) == (8, 4)
