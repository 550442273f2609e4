from datetime import UTC, datetime, timedelta

import pytest
from scene import BOUND, EVICTED, UNSCHEDULABLE

from muster.objects.manifests import node, pod, queue
from muster.objects.names import GPU
from muster.sandbox.api import ApiError


def reservation(name, **spec):
    meta = {"name": name}
    return {
        "apiVersion": "muster.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": meta,
        "spec": spec,
    }


def test_room_is_lent_until_the_start_and_is_then_its_queues_alone(cluster, api):
    cluster.add(node("n1", 8), queue("serving"), queue("sure", guarantee={GPU: 8}))
    cluster.start()
    start = (datetime.now(UTC) + timedelta(seconds=6)).isoformat()
    room = {"count": 2, "resources": {GPU: 3, "cpu": 0.5}}
    cluster.add(reservation("launch", queue="serving", start=start, duration="1h", **room))
    cluster.expect_columns("Reservation", "launch", Phase="Booked", Slots=2, Reserved="6")
    cluster.add(pod("firm", 3, queue="sure"), pod("loose", 4))
    cluster.expect(firm=UNSCHEDULABLE, loose=BOUND)
    assert "reservation launch" in cluster.message("firm")

    cluster.expect(loose=EVICTED)
    cluster.add(pod("server", 4, queue="serving"))
    cluster.expect(server=BOUND, firm=UNSCHEDULABLE)
    cluster.expect_columns("Reservation", "launch", Phase="Active", Used="4", Status="Reserved")
    assert api.get("Reservation", "launch")["status"]["nodes"] == [{"name": "n1", "slots": 2}]
    assert cluster.evictions() == {("Reservation", None): 1}
    cluster.expect_restart_to_change_nothing()
    api.delete("Reservation", "launch")
    cluster.expect(firm=BOUND)


@pytest.mark.parametrize(
    "spec", [{"count": 0}, {"duration": "4"}, {"start": "tomorrow"}, {"resources": {GPU: "many"}}]
)
def test_the_api_server_names_the_field_that_cannot_be_read(api, spec):
    with pytest.raises(ApiError, match=f"spec.{next(iter(spec))}"):
        api.create(reservation("bad", **spec))
