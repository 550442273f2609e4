import threading
import time

import anyio
import pytest
from structlog.testing import capture_logs

from muster.cluster.lease import Lease, Timing
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.faulty_proxy import answer, held_until, lose_reply

pytestmark = pytest.mark.anyio

QUICK = Timing(duration=2, tenure=1.5, renew=0.05, poll=0.05)
LONG = Timing(duration=600, tenure=500, renew=0.05, poll=0.05)


@pytest.fixture
def lease(api, client):
    return lambda identity, timing=LONG: Lease(client, NAMESPACE, identity, timing)


@pytest.fixture
def stored(api):
    return lambda: api.get("Lease", "muster", NAMESPACE)["spec"]


@pytest.fixture
def more(proxy, until):
    """Wait until the proxy has seen some more requests like this."""

    async def more(pattern, count=3):
        wanted = len(proxy.seen(pattern)) + count
        await until(lambda: len(proxy.seen(pattern)) >= wanted)

    return more


async def test_of_replicas_that_start_together_one_leads(lease, stored, until):
    replicas = {name: lease(name) for name in "abcd"}
    with capture_logs() as lines:
        async with anyio.create_task_group() as tasks:
            for replica in replicas.values():
                tasks.start_soon(replica.acquire)
            await until(lambda: all(replica.in_touch for replica in replicas.values()))
            tasks.cancel_scope.cancel()
    assert [name for name in replicas if replicas[name].held()] == [stored()["holderIdentity"]]
    assert [line["event"] for line in lines] == ["standing by"] * 3


async def test_a_released_lease_is_taken_without_waiting_for_it_to_run_out(lease, stored):
    first, second = lease("first"), lease("second")
    await first.acquire()
    await second.release()
    assert stored()["holderIdentity"] == "first"
    await first.release()
    with anyio.fail_after(60):
        await second.acquire()
    assert not first.held()
    assert (stored()["holderIdentity"], stored()["leaseTransitions"]) == ("second", 1)


@pytest.mark.parametrize("renewed", ["2001-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"])
async def test_a_silent_leader_has_stopped_when_it_is_replaced_whatever_its_clock_says(
    api, lease, renewed
):
    first, second = lease("first", QUICK), lease("second", QUICK)
    await first.acquire()
    api.patch("Lease", "muster", {"spec": {"renewTime": renewed}}, NAMESPACE)
    with anyio.fail_after(60):
        await second.acquire()
    assert not first.held()


async def test_a_paused_leader_knows_before_any_task_has_run(lease):
    leader = lease("leader", Timing(tenure=1))
    await leader.acquire()
    time.sleep(1)  # noqa: ASYNC251 (the pause must stop the event loop too)
    assert not leader.held()


async def test_a_leader_that_cannot_renew_gives_up(lease, proxy):
    leader = lease("leader", QUICK)
    await leader.acquire()
    proxy.on("leases", held_until(threading.Event()))
    with anyio.fail_after(60):
        await leader.keep()
    assert not leader.held()


async def test_a_leader_gives_up_when_it_finds_another_holder(api, lease, stored):
    leader = lease("leader")
    await leader.acquire()
    api.patch("Lease", "muster", {"spec": {"holderIdentity": "usurper"}}, NAMESPACE)
    with anyio.fail_after(60):
        await leader.keep()
    assert not leader.held()
    assert stored()["holderIdentity"] == "usurper"


@pytest.mark.parametrize("fault", [lose_reply, answer(500), answer(200, "<html>")])
async def test_a_failed_renewal_does_not_end_a_term(lease, proxy, stored, more, fault):
    leader = lease("leader")
    await leader.acquire()
    before = stored()
    proxy.on("^PUT", fault, times=2)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(leader.keep)
        await more("^PUT", 6)
        tasks.cancel_scope.cancel()
    assert leader.held()
    assert stored()["renewTime"] > before["renewTime"]
    assert stored()["acquireTime"] == before["acquireTime"]


async def test_deleting_the_lease_does_not_make_two_leaders(api, lease, stored, more, until):
    leader, standby = lease("leader"), lease("standby")
    await leader.acquire()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(standby.acquire)
        await until(lambda: standby.in_touch)
        api.delete("Lease", "muster", NAMESPACE)
        await more("^GET")
        assert not standby.held()
        tasks.start_soon(leader.keep)
        await more("^PUT")
        tasks.cancel_scope.cancel()
    assert stored()["holderIdentity"] == "leader"


async def test_a_missing_right_is_named_once(client, more):
    elsewhere = Lease(client, "default", "replica", LONG)
    with capture_logs() as lines:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(elsewhere.acquire)
            await more("^GET")
            tasks.cancel_scope.cancel()
    (line,) = lines
    assert 'cannot get resource "leases"' in line["cause"]
    assert not elsewhere.in_touch


async def test_a_replica_that_lost_its_term_does_not_lead_again_at_once(lease, proxy):
    leader = lease("leader", Timing(duration=600, tenure=0.5, renew=0.05, poll=0.05))
    await leader.acquire()
    outage = answer(500)
    proxy.on("leases", outage)
    await leader.keep()
    proxy.heal(outage)
    with anyio.move_on_after(1):
        await leader.acquire()
    assert not leader.held()
