"""The chart's alerts and dashboard, on a real Prometheus that scrapes a real Muster."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import urllib3
import yaml

from muster.controllers.key_pair import KeyPair
from muster.objects.manifests import gang, node, pod, queue
from muster.objects.names import GPU, GPU_MODEL
from muster.sandbox import SandboxError, binaries
from muster.sandbox.control_plane import CHART, NAMESPACE
from muster.sandbox.ports import free_ports

PROMETHEUS = binaries.Bundle("Prometheus", "2.34", ("prometheus=2.34",))
RULE_FILE = CHART / "files" / "alerts.yaml"
RULES = yaml.safe_load(RULE_FILE.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((CHART / "files" / "dashboard.json").read_text())

SETTINGS = {
    "flavors": {"h100": {"nodeSelector": {GPU_MODEL: "H100"}}},
    "evictions": {"exitTimeout": "1ms"},
    "holders": {"startTimeout": "1s"},
    "dispatch": {"workers": {"east": {"secret": "missing"}}},
}
API_ERRORS = "MusterApiErrors"
VARIABLES = {"$namespace": NAMESPACE, "$queue": ".*", "$resource": GPU, "$__rate_interval": "1m"}


def filled(query):
    return re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query)


def rendered(plane, namespace):
    text = plane.helm(
        *("template", "muster", CHART, "--namespace", namespace),
        *("--set", "prometheusRule.enabled=true,grafanaDashboard.enabled=true"),
        *("-s", "templates/prometheus-rule.yaml", "-s", "templates/grafana-dashboard.yaml"),
    )
    return {each["kind"]: each for each in yaml.safe_load_all(text)}


class Prometheus:
    def __init__(self, plane, folder, rule_files, targets):
        """`targets` has the labels under which each address is scraped."""
        configs = [{"targets": [address], "labels": labels} for address, labels in targets]
        settings = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
            "rule_files": list(map(str, rule_files)),
            "scrape_configs": [{"job_name": "muster", "static_configs": configs}],
        }
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(settings))
        (self._port,) = free_ports(1)
        command = [
            binaries.fetch(PROMETHEUS) / "prometheus",
            f"--config.file={folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{self._port}",
        ]
        self.process = plane.processes.start("prometheus", command)

    def get(self, path, **fields):
        """None until it is ready."""
        with urllib3.HTTPConnectionPool("127.0.0.1", self._port, retries=False) as pool:
            try:
                response = pool.request("GET", f"/api/v1/{path}", fields=fields)
            except urllib3.exceptions.HTTPError:
                return None
        assert response.status in (200, 503), (fields, response.data)
        return response.json()["data"] if response.status == 200 else None

    def query(self, query):
        return self.get("query", query=query)["result"]

    def rules(self, file):
        groups = (self.get("rules") or {}).get("groups", ())
        return [rule for group in groups if group["file"] == str(file) for rule in group["rules"]]

    def alerts(self, file):
        alerts = (alert["labels"] for rule in self.rules(file) for alert in rule["alerts"])
        return {(labels["alertname"], labels.get("namespace")) for labels in alerts}

    def expect_alerts(self, expected):
        def astray():
            # Each Muster here is refused something, and how soon that shows depends on its backoff.
            raised = self.alerts(RULE_FILE)
            return expected - raised | {each for each in raised - expected if each[0] != API_ERRORS}

        with suppress(SandboxError):
            self.process.wait_for(lambda: not astray(), "the alerts", 40)
        assert astray() == set()


def test_real_faults_raise_every_alert_and_every_query_has_data(plane, api, start_muster, tmp_path):
    objects, elsewhere = rendered(plane, "muster-b"), tmp_path / "elsewhere.yaml"
    elsewhere.write_text(yaml.safe_dump(objects["PrometheusRule"]["spec"]))
    assert objects["ConfigMap"]["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(objects["ConfigMap"]["data"]["muster.json"]) == DASHBOARD

    main, leaderless, listing, webhook = (f"127.0.0.1:{port}" for port in free_ports(4))
    targets = [
        (main, {"namespace": NAMESPACE}),
        # The same Muster stands for a second pool, in which two replicas lead.
        *((main, {"namespace": "muster-a", "instance": name}) for name in "xy"),
        (leaderless, {"namespace": "leaderless"}),
        (listing, {"namespace": "listing"}),
    ]
    # It is started first, since it takes five seconds to begin scraping.
    prometheus = Prometheus(plane, tmp_path, [RULE_FILE, elsewhere], targets)
    with prometheus.process:
        # With no kubelet, no holder starts and no evicted pod goes.
        api.create_all(
            [
                node("n", 8, model="H100"),
                queue("vision", guarantee=4, limit=8),
                queue("orphan", parent="nobody"),
                pod("unplaceable", 2, queue="vision", nodeSelector={"no": "where"}),
                pod("stranded", 1, queue="orphan"),
                pod("overrun", 1, max_runtime="1s", terminationGracePeriodSeconds=1),
                pod("sharer", fraction=0.5),
                gang("broken", 2, 1, nodeName="n")[0],
            ]
        )
        last_good = {"annotations": {"muster.sh/last-good-config": json.dumps(SETTINGS)}}
        refused = {"metadata": last_good, "data": {"config.yaml": "gangz: {}"}}
        api.patch("ConfigMap", "muster", refused, NAMESPACE)
        pair = KeyPair.make(["127.0.0.1"], datetime.now(UTC), timedelta(days=1))
        (tmp_path / "tls.crt").write_bytes(pair.certificate)
        (tmp_path / "tls.key").write_bytes(pair.key)
        (tmp_path / "config.yaml").write_text("{}")
        alone, no_rights = "--no-leader-election", plane.kubeconfig_for("muster-holder")
        start_muster(
            alone, "--listen", main, "--webhook-listen", webhook, "--webhook-cert-dir", tmp_path
        )
        start_muster(
            alone, "--listen", listing, "--config", tmp_path / "config.yaml", kubeconfig=no_rights
        )
        standby = start_muster("--listen", leaderless, kubeconfig=no_rights)

        raised = (
            *("SettingsRefused", "PodsStuck", "GangsBroken", "QueueNotReady", "HolderFaults"),
            *("QueueBelowGuarantee", "CertificateExpires", "WorkerUnreachable"),
        )
        expected = {(f"Muster{name}", pool) for name in raised for pool in (NAMESPACE, "muster-a")}
        expected |= {
            ("MusterHasTwoLeaders", "muster-a"),
            ("MusterHasNoLeader", "leaderless"),
            ("MusterIsNotInSync", "listing"),
            (API_ERRORS, "listing"),
        }
        prometheus.expect_alerts(expected)
        assert prometheus.alerts(elsewhere) == {("MusterNotScraped", "muster-b")}

        for rule in prometheus.rules(RULE_FILE):
            assert (rule["health"], set(rule["annotations"])) == ("ok", {"summary", "description"})
            assert "error expanding" not in json.dumps(rule["alerts"])
        queries = [
            each["expr"] for panel in DASHBOARD["panels"] for each in panel.get("targets", ())
        ]
        assert [query for query in queries if not prometheus.query(filled(query))] == []
        for variable in DASHBOARD["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert prometheus.get(f"label/{label}/values", **{"match[]": filled(series)})
        used = re.findall(r"\bmuster_\w+", " ".join(queries + [rule["expr"] for rule in RULES]))
        assert set(used) - set(prometheus.get("label/__name__/values")) == set()

        assert {rule["alert"] for rule in RULES} - dict(expected).keys() == {"MusterNotScraped"}
        standby.process.kill()
        expected.remove(("MusterHasNoLeader", "leaderless"))
        expected.add(("MusterNotScraped", "leaderless"))
        prometheus.expect_alerts(expected)
