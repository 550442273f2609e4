"""Waiting for what a running Muster does."""

import json

from muster.objects.pods import node_of, waiting_reason


def logged(muster, event):
    """The whole lines so far whose event holds this text. Every line must be JSON."""
    lines = map(json.loads, muster.process.log().split("\n")[:-1])
    return [line for line in lines if event in line["event"]]


def wait_for_log(muster, event, count=1):
    muster.process.wait_for(lambda: len(logged(muster, event)) >= count, f"the log line {event!r}")
    return logged(muster, event)[count - 1]


def wait_for_state(muster, state):
    muster.process.wait_for(lambda: state in muster.get("/readyz")[1], f"/readyz to say {state!r}")


def wait_for_bind(muster, api, name):
    return muster.process.wait_for(lambda: node_of(api.get("Pod", name)), f"{name} to be bound")


def wait_for_reason(muster, api, name):
    return muster.process.wait_for(
        lambda: waiting_reason(api.get("Pod", name)), f"{name} to be given a reason"
    )[0]
