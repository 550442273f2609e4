"""What the API server and its webhooks make of a pod."""

import base64
import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

from muster.controllers.key_pair import KeyPair
from muster.objects.manifests import container, pod
from muster.objects.names import USER
from muster.sandbox.api import ApiError
from muster.sandbox.polling import wait_for

HOST = "127.0.0.1"


def dry_run(api, manifest):
    """Without the submitter's name, which every pod of Muster's gets, and one test is about."""
    path = api.path("Pod", namespace=manifest["metadata"].get("namespace", "default"))
    made = json.loads(api.request("POST", f"{path}?dryRun=All", manifest))
    made["metadata"].get("labels", {}).pop(USER, None)
    return made


def admitted(api, manifest):
    return dry_run(api, manifest)["spec"]


def refusal(api, manifest):
    try:
        admitted(api, manifest)
    except ApiError as error:
        return error.message
    return ""


def encoded(content):
    return base64.b64encode(content).decode()


def aged(days):
    return KeyPair.make([HOST], datetime.now(UTC) - timedelta(days=days))


@contextmanager
def injecting_a_sidecar(api):
    """Another webhook, whose name puts it after Muster's. It adds a container at the front."""

    class Injector(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            patch = [{"op": "add", "path": "/spec/containers/0", "value": container("injected")}]
            review["response"] = {
                "uid": review.pop("request")["uid"],
                "allowed": True,
                "patchType": "JSONPatch",
                "patch": encoded(json.dumps(patch).encode()),
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body := json.dumps(review).encode())))
            self.end_headers()
            self.wfile.write(body)

    kind, pair = "MutatingWebhookConfiguration", aged(0)
    with HTTPServer((HOST, 0), Injector) as server:
        server.socket = pair.context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            url = f"https://{HOST}:{server.server_port}"
            hooks = {each["name"]: each for each in api.get(kind, "muster")["webhooks"]}
            hook = hooks["mutate.pods.muster.sh"] | {
                "clientConfig": {"url": url, "caBundle": encoded(pair.certificate)},
                "reinvocationPolicy": "Never",
            }
            api.create({"kind": kind, "metadata": {"name": "sidecars"}, "webhooks": [hook]})
            wait_for(lambda: len(admitted(api, pod("p"))["containers"]) == 2, "the injector")
            yield
        finally:
            server.shutdown()
            api.delete(kind, "sidecars")
