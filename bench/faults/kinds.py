"""The faults. Each returns only once it has seen that it struck, and says what it saw."""

import asyncio
import json
import os
import random
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from bench.faults import scene
from bench.faults.checker import Breach, Finding
from bench.faults.replicas import Replica
from bench.faults.rig import Rig
from bench.users import Form
from muster.objects import Object, manifests, pods
from muster.objects.names import HOSTNAME
from muster.sandbox import SandboxError
from muster.sandbox.api import Api, ApiError
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.faulty_proxy import Fault, Forward, Reply, Request, answer, hang_up
from muster.sandbox.processes import Process

_BINDS = "^POST .*/binding$"
_WRITES = "^(POST|PUT|PATCH|DELETE) (?!.*/leases/muster$)"
"""But for those to the Lease itself, which name the version that they replace."""
_STEPS_OF_A_PREEMPTION = {
    "the hold": ("^PATCH .*/gangrecords/", b"Evicting"),
    "the record": ("^POST .*/evictionrecords$", b"claimant"),
    "a victim's mark": ("^PATCH .*/pods/.*/status", b"PreemptionByScheduler"),
    "a victim's deletion": ("^DELETE /api/v1/namespaces/default/pods/", b""),
}
STRANGER = "example.com/stranger"


@dataclass(frozen=True)
class Strike:
    proof: str
    leader_lost_at: float | None = None


Moment: TypeAlias = Callable[[Request, Forward], Awaitable[Reply | str]]
"""Relays a request and gives the reply, or else says why this is the moment to strike."""


def kill_in_gang(rig: Rig) -> Strike:
    """The first bind of a gang lands, and the second finds its sender dead."""
    first_binds: dict[str, asyncio.Future[Reply]] = {}

    async def between_two_binds(request: Request, forward: Forward) -> Reply | str:
        gang = request.path.split("/")[-2].rpartition("-")[0]
        if gang.startswith(Form.POD.value):
            return await forward(request)
        first = first_binds.get(gang)
        if first and not first.done():
            return gang if (await asyncio.shield(first)).status == 201 else await forward(request)
        first_binds[gang] = asyncio.ensure_future(forward(request))
        return await asyncio.shield(first_binds[gang])

    gang, at = _kill(rig, _BINDS, between_two_binds, scene.GANG)
    rig.wait_for(lambda: gang in rig.checker.partial_gangs(), f"{gang} to show as partial")
    return Strike(f"{gang} was left partial", at)


def kill_in_preemption(rig: Rig) -> Strike:
    step = rig.dice.choice(list(_STEPS_OF_A_PREEMPTION))
    pattern, sign = _STEPS_OF_A_PREEMPTION[step]
    path, at = _kill(rig, pattern, partial(_once_stored, sign), scene.LARGE_POD)
    return Strike(f"{step} was stored, and not answered: {path}", at)


def kill_in_holder_start(rig: Rig) -> Strike:
    pattern = f"^POST /api/v1/namespaces/{NAMESPACE}/pods$"
    _, at = _kill(rig, pattern, partial(_once_stored, b""), scene.LARGE_SHARE)
    return Strike("a holder was created, and not answered", at)


def pause_leader(rig: Rig) -> Strike:
    """It wakes with a bind's reply waiting, and a view from before its successor's binds.

    What it had sent before the pause is through by then, so any further write is a new one.
    """
    moment = partial(_once_stored, b"")
    replica, _, at = _signal(rig, signal.SIGSTOP, _BINDS, moment, scene.SMALL_POD)
    try:
        rig.provoke(lambda: rig.checker.bind_after_takeover(at), scene.SMALL_POD, "a successor")
        rig.pass_time(0, 2)
        replica.proxy.forget()
    finally:
        os.kill(replica.muster.process.pid, signal.SIGCONT)
    seconds = time.time() - at
    rig.wait_for(lambda: "standing by" in replica.muster.get("/readyz")[1], "it to stand by")
    for write in replica.proxy.seen(_WRITES):
        text = f"a leader that had been replaced woke and sent {write}"
        rig.stale_writes.append(Finding(at + seconds, Breach.STALE_WRITE, text))
    return Strike(f"paused for {seconds:.1f} s and replaced; it then stood by", at)


def restart_api_server(rig: Rig) -> Strike:
    proof = _restart(rig, rig.plane.api_server)
    unanswered = sum(request.status == 0 for request in rig.replicas.seen(""))
    return Strike(f"{proof}; {unanswered} requests had no answer")


def restart_etcd(rig: Rig) -> Strike:
    return Strike(_restart(rig, rig.plane.etcd))


def expire_watches(rig: Rig) -> Strike:
    """Each watch is ended, left blind for a while, and refused its version as the server would."""
    status = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old (injected)"}
    refuse = answer(200, json.dumps({"type": "ERROR", "object": status}) + "\n")
    blind_seconds, expired = rig.pace * rig.dice.uniform(0, 3), set[tuple[str, str]]()

    async def expire_once(request: Request, forward: Forward) -> Reply:
        if (request.host, request.path) in expired:
            return await forward(request)
        expired.add((request.host, request.path))
        await asyncio.sleep(blind_seconds)
        return await refuse(request, forward)

    def has_listed_again(replica: Replica) -> bool:
        asked = replica.proxy.seen(r"^GET /api/v1/pods\?(watch|limit)")
        refused = [each.at for each in asked if each.status is None and "watch" in each.url.query]
        return bool(refused) and any("limit" in it.url.query and it.at > refused[0] for it in asked)

    with rig.spoiling("watch=true", expire_once):
        for replica in rig.replicas.each:
            replica.proxy.end_watches()
        rig.wait_for(lambda: any(map(has_listed_again, rig.replicas.each)), "a new list of pods")
    return Strike(f"{len(expired)} watches expired, and pods were listed again")


def throttle(rig: Rig) -> Strike:
    return _spoil_some(rig, answer(429, headers={"Retry-After": "1"}), "answered with 429")


def delay_replies(rig: Rig) -> Strike:
    """Requests land out of order, and replies and watch events come in either order."""
    dice = random.Random(rig.dice.random())

    async def delay(request: Request, forward: Forward) -> Reply:
        await request.read()
        await asyncio.sleep(rig.pace * dice.uniform(0, 2))
        reply = await forward(request)
        await asyncio.sleep(rig.pace * dice.uniform(0, 3))
        return reply

    lag = rig.pace * rig.dice.uniform(0, 1)
    try:
        for replica in rig.replicas.each:
            replica.proxy.watch_lag = lag
        return _spoil_some(rig, delay, f"delayed, and watches lagged by {lag:.1f} s")
    finally:
        for replica in rig.replicas.each:
            replica.proxy.watch_lag = 0


def drop_replies(rig: Rig) -> Strike:
    """Most have been carried out. The sender gets a closed connection, or a gateway's timeout."""
    dice = random.Random(rig.dice.random())

    async def drop(request: Request, forward: Forward) -> Reply:
        if dice.random() < 0.75 and "watch" not in request.query:
            await forward(request)
        return await dice.choice((hang_up, answer(504)))(request, forward)

    return _spoil_some(rig, drop, "left without their reply")


def rotate_token(rig: Rig) -> Strike:
    """The API server remembers a good token for up to 10 s."""
    old = rig.replicas.token
    rig.replicas.issue_token()
    bearer = f"Bearer {rig.replicas.token}"

    def is_refused() -> bool:
        with closing(Api(rig.plane.server, rig.plane.authority, old)) as api:
            try:
                api.request("GET", "/version")
            except ApiError as error:
                return error.status == 401
        return False

    def has_changed(replica: Replica) -> bool:
        return any(request.authorization == bearer for request in replica.proxy.seen(""))

    with rig.checker.delays.spell():
        rig.wait_for(is_refused, "the old token to be refused")
        rig.wait_for(lambda: all(map(has_changed, rig.replicas.each)), "the new token to be used")
    refused = sum(request.status == 401 for request in rig.replicas.seen(""))
    return Strike(f"the old token is refused, {refused} requests drew 401, and both use the new")


def run_kube_scheduler(rig: Rig) -> Strike:
    """Its pods want the same GPUs, and stay until Muster has been offered the room of one."""
    api, counts = rig.plane.api, rig.checker.counts
    before = counts.copy()
    strangers = manifests.pods(
        f"stranger-{rig.dice.getrandbits(32):x}",
        8,
        gpus=1,
        cpu=1,
        labels={STRANGER: ""},
        schedulerName="default-scheduler",
        terminationGracePeriodSeconds=max(1, round(15 * rig.pace)),
    )
    binds, races = "binds by another scheduler", "races with another scheduler"

    def running() -> list[Object]:
        found = api.list("Pod", labelSelector=STRANGER, fieldSelector="status.phase=Running")
        return [each for each in found if not pods.is_terminating(each)]

    with rig.plane.start_kube_scheduler():
        api.create_all(strangers)
        stranger, *_ = rig.wait_for(running, "a pod of kube-scheduler's to run")
        rig.pass_time(2, 6)
    outcome = _offer_the_room_of(rig, stranger)
    api.request("DELETE", f"{api.path('Pod')}?labelSelector={STRANGER}")
    more = counts - before
    raced = f"{more[races]} binds were in a race for one place"
    return Strike(f"it bound {more[binds]} pods; {raced}; a pod for the room of one was {outcome}")


def upgrade(rig: Rig) -> Strike:
    """To other settings and rights, which make the leader start a new term, and new processes."""
    other = {"takeOver": ["volcano"], "placement": {"strategy": "spread"}}
    config = scene.CONFIG if "volcano" in _settings(rig) else scene.CONFIG | other
    return _roll_out(rig, lambda: rig.plane.install_chart({"config": config}))


def roll_back(rig: Rig) -> Strike:
    if _revision(rig) == 1:
        upgrade(rig)
    return _roll_out(rig, lambda: rig.plane.helm("rollback", "muster", "--namespace", NAMESPACE))


def uninstall(rig: Rig) -> Strike:
    """As the manual says. The replicas are stopped once their Deployment asks for none."""
    plane = rig.plane
    command = ["prepare-uninstall", "--yes", "--kubeconfig", str(plane.kubeconfig)]
    with plane.processes.fork_muster(command) as preparation:
        preparation.wait_for(
            lambda: not plane.api.get("Deployment", "muster", NAMESPACE)["spec"]["replicas"],
            "the Deployment to be scaled down",
        )
        _stop_replicas(rig)
        rig.wait_for(lambda: preparation.returncode is not None, "prepare-uninstall to end")
        if preparation.returncode:
            preparation.check()
    plane.helm("uninstall", "muster", "--namespace", NAMESPACE)
    _install_anew(rig)
    return Strike("prepare-uninstall ended well, and the chart was removed and installed anew")


def uninstall_unprepared(rig: Rig) -> Strike:
    """The replicas lose their rights before they are stopped."""
    rig.plane.helm("uninstall", "muster", "--namespace", NAMESPACE)
    rig.wait_for(
        lambda: any(request.status in (401, 403) for request in rig.replicas.seen("")),
        "a request to be refused",
    )
    rig.pass_time(0, 2)
    _stop_replicas(rig)
    refused = sum(request.status in (401, 403) for request in rig.replicas.seen(""))
    _install_anew(rig)
    return Strike(f"{refused} requests were refused, and the chart was installed anew")


KINDS: dict[str, Callable[[Rig], Strike]] = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(kill_in_gang, kill_in_preemption, kill_in_holder_start, pause_leader),
        *(restart_api_server, restart_etcd, expire_watches),
        *(throttle, delay_replies, drop_replies, rotate_token, run_kube_scheduler),
        *(upgrade, roll_back, uninstall, uninstall_unprepared),
    )
}


async def _once_stored(sign: bytes, request: Request, forward: Forward) -> Reply | str:
    has_sign = sign in await request.read()
    reply = await forward(request)
    return request.path if has_sign and reply.status < 300 else reply


def _kill(rig: Rig, pattern: str, moment: Moment, shape: scene.Shape) -> tuple[str, float]:
    """The container is started again at once, as a kubelet would."""
    rig.stopped = {each.muster.process for each in rig.replicas.each}
    replica, said, at = _signal(rig, signal.SIGKILL, pattern, moment, shape)
    replica.muster.process.restart()
    rig.stopped = set()
    return said, at


def _signal(
    rig: Rig, number: signal.Signals, pattern: str, moment: Moment, shape: scene.Shape
) -> tuple[Replica, str, float]:
    """The proxy itself signals the sender, which so never hears the reply first."""
    struck: list[tuple[Replica, str, float]] = []

    async def lie_in_wait(replica: Replica, request: Request, forward: Forward) -> Reply:
        outcome = await (hang_up if struck else moment)(request, forward)
        if not isinstance(outcome, str):
            return outcome
        if not struck:
            os.kill(replica.muster.process.pid, number)
            struck.append((replica, outcome, time.time()))
        return await hang_up(request, forward)

    faults = [(each.proxy, partial(lie_in_wait, each)) for each in rig.replicas.each]
    for proxy, fault in faults:
        proxy.on(pattern, fault)
    try:
        return rig.provoke(lambda: struck, shape, f"a request like {pattern}")[0]
    finally:
        for proxy, fault in faults:
            proxy.heal(fault)


def _spoil_some(rig: Rig, fault: Fault, how: str) -> Strike:
    """Half of all requests, the lease's too, for a while. Then only binds, until one is hit."""
    dice, spoilt = random.Random(rig.dice.random()), list[str]()

    async def now_and_then(request: Request, forward: Forward) -> Reply:
        if dice.random() < 0.5:
            return await forward(request)
        spoilt.append(request.path)
        return await fault(request, forward)

    def binds() -> int:
        return sum(path.endswith("/binding") for path in spoilt)

    with rig.spoiling("", now_and_then):
        rig.pass_time(2, 6)
    with rig.spoiling(_BINDS, now_and_then):
        rig.provoke(binds, scene.SMALL_POD, "a bind to spoil")
    return Strike(f"{len(spoilt)} requests, {binds()} of them binds, were {how}")


def _offer_the_room_of(rig: Rig, stranger: Object) -> str:
    """To a pod that would fit but for the stranger's CPU, and is too new for any race."""
    api, node, name = rig.plane.api, pods.node_of(stranger), f"{stranger['metadata']['name']}-bait"
    place = {HOSTNAME: node}
    api.create(manifests.pod(name, cpu=scene.CPUS_A_NODE - 0.5, queue="batch", nodeSelector=place))

    def outcome() -> str | None:
        bait = api.get("Pod", name)
        return "bound" if pods.node_of(bait) else pods.waiting_reason(bait) and "told to wait"

    said = rig.wait_for(outcome, f"{name} to be bound or given a reason")
    api.delete("Pod", name, gracePeriodSeconds=0)
    return said


def _restart(rig: Rig, server: Process) -> str:
    killed_at = time.monotonic()
    with rig.checker.delays.spell():
        server.kill()
        if rig.plane.api_is_ready():
            raise SandboxError(f"the API server is still ready without {server.name}")
        rig.pass_time(0, 4)
        server.restart()
        rig.plane.wait_until_ready()
    return f"killed, and the API server was ready again after {time.monotonic() - killed_at:.1f} s"


def _roll_out(rig: Rig, change: Callable[[], object]) -> Strike:
    settings, since = _settings(rig), time.time()
    change()
    if _settings(rig) == settings:
        raise SandboxError("Helm left the settings as they were")
    for replica in rig.replicas.each:
        _stop(replica.muster.process)
        replica.muster.process.restart()
        replica.muster.wait_until_ready()
    rig.wait_for(lambda: rig.checker.takeovers[-1] > since, "the lease to be handed over")
    return Strike(f"revision {_revision(rig)} has other settings, and both replicas were replaced")


def _stop_replicas(rig: Rig) -> None:
    rig.stopped = {each.muster.process for each in rig.replicas.each}
    for each in rig.replicas.each:
        _stop(each.muster.process)


def _install_anew(rig: Rig) -> None:
    rig.plane.install_chart({"config": scene.CONFIG})
    rig.replicas.issue_token()
    for each in rig.replicas.each:
        each.muster.process.restart()
    rig.stopped = set()


def _stop(process: Process) -> None:
    if status := process.stop():
        raise SandboxError(f"a replica that was asked to stop ended with status {status}")


def _settings(rig: Rig) -> str:
    return str(rig.plane.api.get("ConfigMap", "muster", NAMESPACE)["data"]["config.yaml"])


def _revision(rig: Rig) -> int:
    (release,) = rig.plane.api.list("Secret", NAMESPACE, labelSelector="owner=helm,status=deployed")
    return int(release["metadata"]["labels"]["version"])
