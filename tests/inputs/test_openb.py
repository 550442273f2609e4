from pathlib import Path

import pytest

from muster.inputs import InputError
from muster.inputs.openb import read_nodes, read_pods
from muster.objects.amounts import quantity, requested
from muster.objects.manifests import node, node_affinity, pod
from muster.objects.names import GPU, GPU_MODEL
from muster.objects.pods import is_sharer

TRACE = Path(__file__).parents[3] / "shared" / "traces" / "openb"

HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos\n"
ROWS = "plain,500,1024,0,0,,BE\nshare,100000,2048,1,50,T4|A10,LS\nwhole,8000,4096,2,1000,,LS\n"
TEXT = HEADER + ROWS
PODS = [
    pod("plain", cpu="500m", memory="1024Mi"),
    pod(
        "share",
        cpu="100000m",
        memory="2048Mi",
        fraction="0.050",
        affinity=node_affinity(GPU_MODEL, "In", "A10", "T4"),
    ),
    pod("whole", 2, cpu="8000m", memory="4096Mi"),
]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        file = tmp_path / "list.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return save


FORMS = {
    "plain": TEXT,
    "byte order mark": "\ufeff" + TEXT,
    "UTF-16": TEXT.encode("utf-16"),
    "two exports joined": HEADER + ROWS.replace("whole", HEADER + "whole"),
    "grouped thousands": TEXT.replace("100000", "100 000").replace("8000", '"8,000.0"'),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "semicolons": "sep=;\n" + TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "blank rows": "\n" + TEXT.replace("\n", "\n,,,,,,\n\n"),
    "titles": 'Pods, "March\nname\n\n' + TEXT,
    "comments": f'# {HEADER}{HEADER}# an odd " quote\n{ROWS}',
    "header case": HEADER.upper().replace("_", " ") + ROWS,
    "padding": TEXT.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in TEXT.splitlines()),
    "an index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(TEXT.splitlines())),
    "floats": TEXT.replace("1024", "1024.0").replace("100000", "1e+05"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_the_same_however_it_was_saved(saved, form):
    assert read_pods(saved(FORMS[form])) == PODS


def test_a_pod_list_may_have_only_five_columns(saved):
    file = saved("name,cpu_milli,memory_mib,num_gpu,gpu_milli\none,1000,1,1,1000\n")
    assert read_pods(file) == [pod("one", 1, cpu="1000m", memory="1Mi")]


def test_a_nodes_model_becomes_its_label(saved):
    file = saved("sn,cpu_milli,memory_mib,gpu,model\na,4000,8192,2,T4\nb,4000,8192,0,\n")
    size = {"cpu": "4000m", "memory": "8192Mi"}
    assert read_nodes(file) == [node("a", 2, model="T4", **size), node("b", **size)]


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("p,lots,1,0,0,,", "line 7, column 2 (cpu_milli): cannot use 'lots'"),
        ("p,1,-1,0,0,,", "line 7, column 3 (memory_mib): cannot use '-1'"),
        ("p,12.000,1,0,0,,", "line 7, column 2 (cpu_milli): cannot use '12.000'"),
        ("p,1,1,0.5,500,,", "line 7, column 4 (num_gpu): cannot use '0.5'"),
        ("p,1e99,1,0,0,,", "line 7, column 2 (cpu_milli): cannot use '1e99'"),
        ("p,1,1,99999,1000,,", "line 7, column 4 (num_gpu)"),
        ("p,1,1,1,0,,", "line 7, column 5 (gpu_milli)"),
        ("p,1,1,1,1001,,", "line 7, column 5 (gpu_milli)"),
        ("p,1,1,0,500,,", "line 7, column 5 (gpu_milli)"),
        ("p,1,1,1,500,Tesla T4,", "line 7, column 6 (gpu_spec)"),
        ("share,1,1,0,0,,", "line 7, column 1 (name): cannot use 'share': line 5 has that name"),
        ("\x1b[31mp,1,1,0,0,,", r"line 7, column 1 (name): cannot use '\x1b[31mp'"),
        ("p,1,1", "line 7, column 4: the row has 3 cells"),
        ("p,12,000,1,0,0,,LS", "line 7, column 8: the row has 8 cells"),
        ('"p,1,1,0,0,,', "line 7: unexpected end of data"),
    ],
)
def test_a_bad_row_is_named_by_file_line_and_column(saved, row, complaint):
    file = saved(f"A title\n\n{TEXT}{row}\n")
    with pytest.raises(InputError) as raised:
        read_pods(file)
    assert str(raised.value).startswith(f"{file}, {complaint}")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "line 1: no column named name, cpu_milli"),
        (HEADER, "no rows below the header"),
        ("Title\n" + TEXT.replace("num_gpu", "gpus"), "line 2: no column named num_gpu;"),
        (TEXT.replace("qos", "Name"), "line 1: two columns are named name"),
        (TEXT.replace("share", "café").encode("cp1252"), "line 3: not UTF-8"),
    ],
)
def test_a_file_that_is_no_pod_list_is_refused(saved, content, complaint):
    with pytest.raises(InputError, match=complaint):
        read_pods(saved(content))


@pytest.mark.skipif(not TRACE.exists(), reason=f"the openb trace is not at {TRACE}")
def test_the_published_trace_is_read_whole():
    nodes = read_nodes(TRACE / "openb_node_list_gpu_node.csv")
    pods = read_pods(TRACE / "openb_pod_list_default.csv")
    cards = sum(quantity(each["status"]["allocatable"][GPU]) for each in nodes)
    assert (len(nodes), cards, len(pods)) == (1213, 6212, 8152)
    assert sum(map(is_sharer, pods)) == 3078
    assert sum(GPU in requested(each) for each in pods) == 3986
