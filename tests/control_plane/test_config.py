import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from muster.config import Settings, SettingsError, parse_settings

SAMPLE = """\
placement:
  strategy: spread
topology:
  levels: [topology.kubernetes.io/zone, example.com/rack]
flavors:
  h100:
    nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
gangs:
  brokenTimeout: 1h30m  # a comment
fairShare: {strength: 0.5}
evictions: {consolidate: false}
takeOver: []
api:
  concurrency: 8
"""


def test_the_engine_gets_every_key_by_its_public_name():
    assert json.loads(parse_settings(SAMPLE).to_json()) == {
        "placement": {"strategy": "spread"},
        "topology": {"levels": ["topology.kubernetes.io/zone", "example.com/rack"]},
        "flavors": {
            "h100": {
                "nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"},
                "tolerations": [],
                "taints": [],
                "checkFit": None,
                "provisioning": None,
            }
        },
        "admission": {
            "checkFit": True,
            "provisioning": None,
            "allowClaims": False,
            "readyTimeout": "30m",
            "backoff": "1m",
            "maxBackoff": "1h",
            "retryLimit": None,
        },
        "dispatch": {"workers": {}, "queues": [], "lostTimeout": "15m"},
        "profiles": {},
        "gangs": {"brokenTimeout": "1h30m", "holdAfter": "10m"},
        "evictions": {
            "exitTimeout": "60s",
            "maxGracePeriod": "1h",
            "consolidate": False,
            "suspend": True,
            "moveTimeout": "10m",
            "keepRecords": "7d",
        },
        "timeLimits": {"warnBefore": "5m"},
        "fairShare": {"strength": 0.5, "halfLife": "1d", "leastTurn": "30m"},
        "usage": {"enabled": True, "keepFor": "400d"},
        "volumes": {"bindTimeout": "10m"},
        "takeOver": [],
        "owners": [],
        "shares": {
            "enforcement": "none",
            "runtimeClassName": None,
            "cdiKind": None,
            "pluginResources": [],
            "hami": {"library": "/usr/local/vgpu/libvgpu.so", "lockDirectory": "/tmp/vgpulock"},
            "mps": {"pipeDirectory": "/run/nvidia/mps/pipe", "shmDirectory": "/run/nvidia/mps/shm"},
        },
        "devices": {"resources": {}},
        "holders": {
            "image": "ubuntu:24.04",
            "imagePullSecrets": [],
            "priorityClassName": "system-node-critical",
            "runtimeClassName": None,
            "startTimeout": "2m",
        },
        "load": {
            **{"source": "none", "interval": "30s", "staleAfter": "3m", "warmUp": "1m"},
            **{"thresholds": {"cpu": 65, "memory": 95}, "estimates": {"cpu": 85, "memory": 70}},
        },
        "rebalancing": {
            **{"enabled": False, "dryRun": False, "hotFor": "5m", "margin": 10},
            **{"maxMovesPerHour": 10, "noReturnFor": "1d"},
        },
        "overcommit": {
            **{"enabled": False, "staleAfter": "15m", "leastChange": 10},
            **{"cpuTarget": 75, "memoryTarget": 75, "margin": 10, "peakWindow": "10m"},
            **{"cpuHorizon": "30m", "memoryHorizon": "6h", "warmUp": "5m"},
        },
        "agent": {
            **{"enforce": True, "interval": "500ms", "reportInterval": "1m"},
            **{"cpuThreshold": 80, "leastBatchCpu": 5, "memoryThreshold": 85, "killThreshold": 95},
            **{"gracePeriod": "10s", "idleClass": True, "protectMemory": True, "cpuBurst": 100},
        },
        "api": {"concurrency": 8},
        "log": {"level": "info"},
    }


@pytest.mark.parametrize(
    "text", ["", "\n", "# nothing\n", "---\n", "{}", "gangs:\n", "log: {level: }"]
)
def test_what_is_blank_takes_its_default(text):
    assert parse_settings(text) == Settings()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SAMPLE,
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace(": 8", ': "8"'),
    ],
    ids=["bom in text", "bom in bytes", "utf-16", "crlf", "quoted number"],
)
def test_how_a_file_was_saved_makes_no_difference(saved):
    assert parse_settings(saved) == parse_settings(SAMPLE)


def test_bare_values_mean_what_was_typed():
    settings = parse_settings(
        "gangs: {brokenTimeout: 0}\nflavors: {4090: {nodeSelector: {a: 12.10, b: no, c: 010}}}"
    )
    assert settings.gangs.broken_timeout == "0"
    assert settings.flavors["4090"].node_selector == {"a": "12.10", "b": "no", "c": "010"}


def test_a_merged_key_may_be_overridden():
    text = "flavors: {a: {nodeSelector: &a {x: 1, y: 2}}, b: {nodeSelector: {<<: *a, y: 3}}}"
    assert parse_settings(text).flavors["b"].node_selector == {"x": "1", "y": "3"}


@pytest.mark.parametrize("duration", ["90s", "15m", "1h30m", "7d", "500ms", "0", "999999d"])
def test_durations(duration):
    assert parse_settings(f"gangs: {{holdAfter: {duration}}}").gangs.hold_after == duration


@pytest.mark.parametrize(
    ("text", "key", "said"),
    [
        ("placment: {}", "placment", 'did you mean "placement"?'),
        ("gangs: {broken_timeout: 1s}", "gangs.broken_timeout", 'did you mean "brokenTimeout"?'),
        ("log: {colour: red}", "log.colour", "use one of level"),
        ("flavors: {a: {selector: {}}}", "flavors.a.selector", 'did you mean "nodeSelector"?'),
        ("placement: {strategy: Pack}", "placement.strategy", '"Pack" is not allowed; did you'),
        ("placement: {strategy: 7}", "placement.strategy", "use one of pack, spread"),
        ("placement: pack", "placement", '"pack" is not a mapping'),
        ("gangs: {brokenTimeout: 60}", "gangs.brokenTimeout", '"60" is not a duration'),
        ("gangs: {brokenTimeout: -5s}", "gangs.brokenTimeout", "as in 90s"),
        ("gangs: {brokenTimeout: 1.5h}", "gangs.brokenTimeout", "whole numbers"),
        ("gangs: {brokenTimeout: 1000000s}", "gangs.brokenTimeout", "up to 6 digits"),
        ('gangs: {brokenTimeout: "5s\\n"}', "gangs.brokenTimeout", r'"5s\n"'),
        ("gangs: {holdAfter: [1s]}", "gangs.holdAfter", "a list should be"),
        ("holders: {startTimeout: 0m0s}", "holders.startTimeout", "no time at all"),
        ("evictions: {exitTimeout: 0}", "evictions.exitTimeout", "a duration above zero"),
        ("evictions: {moveTimeout: 0s}", "evictions.moveTimeout", "a duration above zero"),
        ("evictions: {keepRecords: 0d}", "evictions.keepRecords", "a duration above zero"),
        ("evictions: {consolidate: never}", "evictions.consolidate", "write true or false"),
        ("timeLimits: {warnBefore: -5m}", "timeLimits.warnBefore", "is not a duration"),
        ("fairShare: {halfLife: 0}", "fairShare.halfLife", "a duration above zero"),
        ("fairShare: {leastTurn: 0ms}", "fairShare.leastTurn", "a duration above zero"),
        ("fairShare: {strength: -0.1}", "fairShare.strength", "greater than or equal to 0"),
        ("fairShare: {strength: 100.5}", "fairShare.strength", "less than or equal to 100"),
        ("fairShare: {strength: nan}", "fairShare.strength", "a finite number"),
        ("fairShare: {strength: '0,5'}", "fairShare.strength", '"0,5" is not a number'),
        ("rebalancing: {enabled: true}", "rebalancing", "set load.source"),
        ("load: {thresholds: {cpu: 0}}", "load.thresholds.cpu", "a percent above zero"),
        ("volumes: {bindTimeout: 0}", "volumes.bindTimeout", "a duration above zero"),
        ("holders: {image: ''}", "holders.image", '"" is not an image'),
        ("holders: {imagePullSecrets: key}", "holders.imagePullSecrets", "is not a list"),
        ("holders: {imagePullSecrets: [a, B]}", "holders.imagePullSecrets[1]", '"B" is not'),
        ("topology: {levels: [rack, rack]}", "topology.levels", '"rack" is listed twice'),
        ("flavors: {a b: {}}", "flavors.a b", "is not a flavor's name"),
        ("shares: {enforcement: HAMi}", "shares.enforcement", 'did you mean "hami"?'),
        ("shares: {cdiKind: gpu}", "shares.cdiKind", '"gpu" is not a CDI kind'),
        ("shares: {cdiKind: a.io/gpu=all}", "shares.cdiKind", "is not a CDI kind"),
        ("shares: {hami: {library: libvgpu.so}}", "shares.hami.library", "not an absolute path"),
        ("shares: {mps: {shmDirectory: /a/../b}}", "shares.mps.shmDirectory", "without spaces"),
        ("devices: {resources: {a.io: cpu}}", "devices.resources.a.io", "an extended resource"),
        ("devices: {resources: {a/b: a/b}}", "devices.resources.a/b", "not a DRA driver's name"),
        ("takeOver: [kueue, kueu]", "takeOver[1]", 'did you mean "kueue"?'),
        ("takeOver: [kai, volcano, kai]", "takeOver", '"kai" is listed twice'),
        ("takeOver: [vulcano]", "takeOver[0]", 'did you mean "volcano"?'),
        ("takeOver: [yunikorn]", "takeOver[0]", "use one of kai, volcano, koordinator, kueue"),
        ("owners: [{apiVersion: a.io/v1, kind: Run}]", "owners[0].plural", "missing"),
        ("owners: [{apiVersion: a.io/v1, kind: Run, plural: '*'}]", "owners[0].plural", "is not"),
        ("owners: [{plurals: runs}]", "owners[0].plurals", 'did you mean "plural"?'),
        ("api: {concurrency: 0}", "api.concurrency", "greater than or equal to 1"),
        ("api: {concurrency: true}", "api.concurrency", '"true" should be a valid integer'),
        ("log:\n  level: info\n  level: debug", "level", "on lines 2 and 3"),
        ("log:\n\tlevel: info", "config.yaml", "line 2, column 1"),
        ("log: {}\n---\napi: {}", "config.yaml", "a single document"),
        ("- log", "config.yaml", "a list is not a mapping"),
        ("log: !!python/name:os.getcwd", "config.yaml", "line 1"),
        (b"log: {level: \xe9}", "config.yaml", "not UTF-8"),
        pytest.param("[" * 1000, "config.yaml", "nested too deeply", id="deep"),
    ],
)
def test_a_refusal_names_the_key_and_the_way_out(text, key, said):
    with pytest.raises(SettingsError) as refusal:
        parse_settings(text)
    (problem,) = refusal.value.problems
    assert problem.key == key
    assert said in problem.complaint


def test_every_bad_value_is_reported_at_once():
    with pytest.raises(SettingsError) as refusal:
        parse_settings("log: {level: loud}\napi: {concurrency: many}")
    assert [problem.key for problem in refusal.value.problems] == ["api.concurrency", "log.level"]


PIECES = [
    *re.findall(r"\w+|\W", SAMPLE),
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "? ",
    "~",
    '"\\ud800"',
    "\x1b",
]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.binary(max_size=20))
def test_any_text_is_accepted_or_refused_in_one_printable_line(text):
    try:
        outcome = parse_settings(text).to_json()
    except SettingsError as refusal:
        outcome = str(refusal)
    assert outcome.isprintable()


@pytest.mark.parametrize(
    "text", [r'a: "\UFFFFFFFF"', r'holders: {image: "\U00110000"}', r'"\ud800": 1']
)
def test_an_escape_that_names_no_character_is_refused(text):
    with pytest.raises(SettingsError, match=r"line 1, column \d+ .* names no character"):
        parse_settings(text)
