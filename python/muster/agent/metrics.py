"""The agent's metrics. They name no pod."""

from prometheus_client import Counter, Gauge

ENFORCING = Gauge("muster_agent_enforcing", "1 while the agent enforces limits on its node")
USE = Gauge("muster_agent_use", "Cores or bytes in use", ["by", "resource"])
RECLAIMABLE = Gauge("muster_agent_reclaimable", "Cores or bytes for batch pods", ["resource"])
PRESSURE = Gauge(
    "muster_agent_pressure", "Percent of the last minute in which a task waited", ["resource"]
)
BUDGET = Gauge("muster_agent_batch_cpu_budget", "Cores that batch pods may use just now")
EVICTIONS = Counter("muster_agent_evictions_total", "Batch pods evicted for memory")
KILLS = Counter("muster_agent_kills_total", "Evicted pods that the agent killed itself")
WRITTEN = Counter("muster_agent_writes_total", "Writes to cgroup files")
REFUSED = Counter("muster_agent_refused_writes_total", "Writes that the kernel refused")
