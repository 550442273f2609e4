"""Every setting, with its default.

These models are the one definition. The engine gets them as JSON, and the chart's values schema is
generated from them.
"""

# Pydantic copies a mutable default, and Ruff cannot see that a Section is one of its models.
# ruff: noqa: RUF012

from typing import Annotated, Literal

from pydantic import ValidationInfo, field_validator

from muster.config.admission import Admission, Flavor
from muster.config.colocation import Agent, Overcommit
from muster.config.dispatch import Dispatch
from muster.config.load import Load, Rebalancing
from muster.config.owners import OwnerKind
from muster.config.profiles import BatchProfile
from muster.config.section import Section
from muster.config.systems import System
from muster.config.values import (
    DISTINCT,
    CdiKind,
    Concurrency,
    DriverName,
    Duration,
    FlavorName,
    Image,
    LabelKey,
    LogLevel,
    NodePath,
    ObjectName,
    PositiveDuration,
    ResourceName,
    Strength,
    Switch,
)


class Placement(Section):
    strategy: Literal["pack", "spread"] = "pack"
    """`pack` fills nodes and cards one by one; `spread` prefers the emptiest."""


class Topology(Section):
    levels: Annotated[list[LabelKey], DISTINCT] = []
    """Node label keys of the network's levels, widest first."""


class Gangs(Section):
    broken_timeout: Duration = "60s"
    """A gang that stays below its minimum this long is released whole."""

    hold_after: Duration = "10m"
    """How long a gang is blocked before nodes are held for it."""


class Evictions(Section):
    exit_timeout: PositiveDuration = "60s"
    """How long past its grace period a terminating pod is counted on to go. Must be above zero."""

    max_grace_period: PositiveDuration = "1h"
    """The longest grace period that an evicted pod gets. Must be above zero."""

    consolidate: Switch = True
    """Whether running work is moved to bring free room together for waiting work."""

    suspend: Switch = True
    """Whether a job that is evicted whole is suspended until its turn, if its kind allows."""

    move_timeout: PositiveDuration = "10m"
    """How long room is held for a moved pod's replacement. Must be above zero."""

    keep_records: PositiveDuration = "7d"
    """How long an EvictionRecord is kept. Must be above zero."""


class TimeLimits(Section):
    warn_before: Duration = "5m"
    """How long before the end of its time limit work gets a warning Event."""


class FairShare(Section):
    strength: Strength = 0
    """How much past usage counts beside present usage, from 0 to 100. With 0 it is not kept."""

    half_life: PositiveDuration = "1d"
    """Past usage counts half as much after this long. Must be above zero."""

    least_turn: PositiveDuration = "30m"
    """How long work runs before it can be evicted for another's turn. Must be above zero."""


class Usage(Section):
    enabled: Switch = True
    """Whether GPU-hours are stored, for `muster usage`."""

    keep_for: PositiveDuration = "400d"
    """How long a day's usage is kept. Must be above zero."""


class Volumes(Section):
    bind_timeout: PositiveDuration = "10m"
    """How long placed pods keep their room while their claims are bound. Must be above zero."""


class Hami(Section):
    library: NodePath = "/usr/local/vgpu/libvgpu.so"
    """Where HAMi-core's library is on every GPU node."""

    lock_directory: NodePath = "/tmp/vgpulock"
    """The node's folder for the lock that HAMi-core takes. Every user must be able to write it."""


class Mps(Section):
    pipe_directory: NodePath = "/run/nvidia/mps/pipe"
    """The node's folder that is the MPS control daemon's CUDA_MPS_PIPE_DIRECTORY."""

    shm_directory: NodePath = "/run/nvidia/mps/shm"
    """The node's folder that is the MPS control daemon's /dev/shm."""


class Shares(Section):
    enforcement: Literal["none", "hami", "mps"] = "none"
    """What holds a container to its share: nothing, HAMi-core or MPS."""

    runtime_class_name: ObjectName | None = None
    """The RuntimeClass that the webhook gives a sharing pod that has none."""

    cdi_kind: CdiKind | None = None
    """Name cards as KIND=UUID, for a runtime that takes CDI names."""

    plugin_resources: list[ResourceName] = []
    """Resources, beside NVIDIA's usual ones, whose device plugin sets NVIDIA_VISIBLE_DEVICES."""

    hami: Hami = Hami()
    """For `enforcement: hami`."""

    mps: Mps = Mps()
    """For `enforcement: mps`."""


class Devices(Section):
    resources: dict[DriverName, ResourceName] = {}
    """What queues count each DRA driver's devices as. By default gpu.DOMAIN is DOMAIN/gpu."""


class Holders(Section):
    image: Image = "ubuntu:24.04"
    """The image of the pods that hold shared cards."""

    image_pull_secrets: list[ObjectName] = []
    """Names of Secrets, in Muster's namespace, for pulling that image."""

    priority_class_name: ObjectName = "system-node-critical"
    """The holders' PriorityClass. Nothing should be able to preempt it."""

    runtime_class_name: ObjectName | None = None
    """The holders' RuntimeClass, where the NVIDIA runtime is not the nodes' default."""

    start_timeout: PositiveDuration = "2m"
    """A holder that has not started after this long is given up. Must be above zero."""


class Api(Section):
    concurrency: Concurrency = 32
    """The most requests in flight to the API server, from 1 to 512."""


class Log(Section):
    level: LogLevel = "info"
    """The least severe level that is logged."""


class Settings(Section):
    placement: Placement = Placement()
    """How a node is chosen among those that fit."""

    topology: Topology = Topology()
    """The shape of the network."""

    flavors: dict[FlavorName, Flavor] = {}
    """Kinds of node, each a name with a `nodeSelector`, to which queues can refer."""

    admission: Admission = Admission()
    """Releasing suspended jobs and gated pods."""

    dispatch: Dispatch = Dispatch()
    """Sending jobs to other clusters."""

    profiles: dict[ObjectName, BatchProfile] = {}
    """Which new pods are made batch pods, each profile under a name."""

    gangs: Gangs = Gangs()
    """Timers for gangs."""

    evictions: Evictions = Evictions()
    """Reclaim, preemption and consolidation."""

    time_limits: TimeLimits = TimeLimits()
    """Work that has a time limit."""

    fair_share: FairShare = FairShare()
    """Fair share over time."""

    usage: Usage = Usage()
    """The record of GPU-hours."""

    volumes: Volumes = Volumes()
    """Claims that wait for their first consumer."""

    take_over: Annotated[list[System], DISTINCT] = []
    """Other systems to stand in for. Muster reads their queues, writes their objects' status, and
    answers to their schedulers' names or admits Kueue's jobs."""

    owners: list[OwnerKind] = []
    """Kinds that own pods, beside those that Muster knows, and how to read a gang from each."""

    shares: Shares = Shares()
    """How a share of a card reaches its container, and what holds the container to it."""

    devices: Devices = Devices()
    """Devices that pods claim through DRA."""

    holders: Holders = Holders()
    """The pods that keep shared cards away from whole-GPU pods."""

    load: Load = Load()
    """Placing pods by what nodes really use."""

    rebalancing: Rebalancing = Rebalancing()
    """Moving pods off nodes that stay hot."""

    overcommit: Overcommit = Overcommit()
    """Lending batch pods what services reserve and do not use."""

    agent: Agent = Agent()
    """What `muster agent` does on each node."""

    api: Api = Api()
    """Use of the API server."""

    log: Log = Log()
    """Logging."""

    @field_validator("rebalancing")
    @classmethod
    def _has_figures(cls, rebalancing: Rebalancing, known: ValidationInfo) -> Rebalancing:
        if rebalancing.enabled and "load" in known.data and known.data["load"].source == "none":
            raise ValueError("it needs figures; set load.source to metrics or agent")
        return rebalancing

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True)
