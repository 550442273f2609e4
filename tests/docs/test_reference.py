"""The reference says what the source says."""

import re

import pytest
import reference
from manual import PAGES, ROOT, code_spans, first_column, name_of

LABELS, REASONS = reference.FOLDER / "labels.md", reference.FOLDER / "reasons.md"
KEY = r"(?<![.\w])(?:check\.)?muster\.sh/[-A-Za-z]*(?![-\w])"


def source(*patterns):
    return "".join(file.read_text() for each in patterns for file in sorted(ROOT.glob(each)))


@pytest.mark.parametrize("file", reference.PAGES, ids=name_of)
def test_the_generated_page_is_current(file):
    assert file.read_text() == reference.PAGES[file](), "run: make generate"


def test_a_value_with_no_description_is_refused(monkeypatch, tmp_path):
    (tmp_path / "values.yaml").write_text("# Described.\npool: ''\nreplicas: 2\n")
    (tmp_path / "values.schema.json").symlink_to(reference.CHART / "values.schema.json")
    monkeypatch.setattr(reference, "CHART", tmp_path)
    with pytest.raises(reference.UndescribedError, match="the value replicas"):
        reference.values()


def test_the_labels_and_annotations_are_those_of_the_source():
    code = source("rust/kube/src/**/*.rs", "python/muster/**/*.py")
    used = set(re.findall(f'"({KEY})', code)) - {"muster.sh/"}
    listed = first_column(LABELS, "That you set") | first_column(LABELS, "That Muster writes")
    assert {re.sub("[A-Z]+$", "", key) for key in listed} == used

    spans = " ".join(span for page in PAGES for span in code_spans(page))
    mentioned = set(re.findall(r"(?<![.\w])muster\.sh/[-a-z]+(?![-\w])", spans))
    assert mentioned <= used


def test_the_reasons_for_waiting_are_those_of_the_source():
    [family] = (it for it in reference.engine_metrics() if it["name"] == "muster_waiting_pods")
    of_pods = {sample["labels"]["reason"] for sample in family["samples"]}
    admission = source("rust/kube/src/admission/**/*.rs")
    # Admission writes a reason as the first word of a message, or as a word beside one.
    of_jobs = set(re.findall(r'"([A-Z][a-z]\w+): ', admission))
    of_jobs |= set(re.findall(r'"(WaitingFor\w+|Admission\w+|Paused)"', admission))
    assert first_column(REASONS, "Waiting") == of_pods | of_jobs


def test_the_causes_of_eviction_are_those_of_the_records():
    [description] = re.findall(r"`spec\.cause` \| .*? \| (.*)", reference.resources())
    assert first_column(REASONS, "Evictions") == set(re.findall(r"[A-Z]\w+", description))


@pytest.mark.parametrize("heading", ["Queues", "Reservations", "The agent"])
def test_the_source_has_each_reason_of_a_condition(heading):
    words = set(re.findall(r"\w+", source("rust/kube/src/**/*.rs", "python/muster/agent/**/*.py")))
    assert set() < first_column(REASONS, heading) <= words


def test_every_setting_and_value_that_a_page_names_exists():
    rows = re.findall(r"(?m)^\| `([\w.]+)", reference.settings() + reference.values())
    known = {name.rsplit(".", cut)[0] for name in rows for cut in range(3)}
    sections = "|".join(name for name in known if "." not in name)
    pattern = rf"((?:{sections})\.[A-Za-z.]+)(?<!\.yaml)(?<!\.json)(?:[:=].*)?"
    spans = (span for page in PAGES if page.parent != reference.FOLDER for span in code_spans(page))
    named = {found[1] for span in spans if (found := re.fullmatch(pattern, span))}
    assert named
    assert {name.removeprefix("config.") for name in named} - known == set()
