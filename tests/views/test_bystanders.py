"""`muster explain` for what exists on a real API server, but is none of Muster's business."""

from muster.objects.manifests import job, pod


def test_it_tells_the_truth_about_what_the_engine_does_not_schedule(
    plane, api, start_muster, muster
):
    other = {"schedulerName": "default-scheduler"}
    api.create_all(
        [
            pod("done"),
            pod("foreign", **other),
            job(pod("foreign-job", **other)),
            job(pod("podless")),
            job(pod("paused", **other), suspend=True),
        ]
    )
    plane.kubectl(
        "patch", "pod", "done", "--subresource=status", "-p", '{"status": {"phase": "Failed"}}'
    )
    start_muster().wait_until_answering()
    live = ("--kubeconfig", plane.kubeconfig)
    keys = muster("explain", "giant", "-o", "json").keys()
    for subject, reason in {
        "pod/done": "Failed",
        "foreign": "OtherScheduler",
        "jobs/foreign-job": "OtherScheduler",
        "job/podless": "NoPods",
        "job/paused": "Suspended",
    }.items():
        answer = muster("explain", subject, "-o", "json", on=live)
        assert (answer["reason"], answer.keys()) == (reason, keys), answer
    assert "submit it with schedulerName: muster" in muster("explain", "foreign", on=live)
    assert "no Job" in muster("explain", "job/foreign", on=live, status=2)
