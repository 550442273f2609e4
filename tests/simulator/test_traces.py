from datetime import UTC, datetime

import pytest

from muster.inputs import InputError
from muster.simulator.traces.files import read_trace
from muster.simulator.traces.job import DateOrder, Job, Part, Reading

MARCH_16 = datetime(2026, 3, 16, 14, 30, tzinfo=UTC).timestamp()
HEADER = "job,submit,duration,gpus\n"
SACCT = "JobID|Submit|Start|Elapsed|AllocTRES\n"


@pytest.fixture
def read(save):
    def read(content, **reading):
        return read_trace([save("trace.csv", content)], Reading(**reading))

    return read


TEXT = "job,queue,submit,duration,gpus,time_limit\na,équipe,0,90.5,0.25,\nb,x,10,5400,16,2h\n"
FORMS = {
    "plain": TEXT,
    "byte order mark": "\ufeff" + TEXT,
    "UTF-16 with tabs": TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "thousands": TEXT.replace(",", ";").replace(".", ",").replace("5400", "5.400"),
    "titles and blank rows": "March, all teams\n# a note\n\n" + TEXT.replace("\n", "\n,,,,,\n"),
    "header": TEXT.replace("job,", "JOB ,").replace("time_limit", "Time Limit"),
    "missing values": TEXT.replace("0.25,", "0.25,NaN"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_job_file_reads_the_same_however_it_was_saved(read, form):
    assert read(FORMS[form]).jobs == [
        Job("a", "équipe", 0, 90.5, (Part(0.25),)),
        Job("b", "x", 10, 5400, (Part(16),), time_limit=7200),
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-16T14:30:00",
        "2026-03-16 14:30",
        "2026-03-16T16:30:00+02:00",
        "2026-03-16 16:30:00 GMT+2",
        "2026/03/16 14:30:00 UTC",
        "16.03.2026 14:30",
        "16.03.2026 14.30",
        "2026-03-16 14.30.00",
        "2026-03-16 14:30:00.00",
        "3/16/2026 2:30 PM",
        "3/16/26 14:30",
        "16 Mar 2026 14:30",
        "Monday, March 16, 2026 2:30 pm",
        "20260316143000",
        str(int(MARCH_16)),
    ],
)
def test_a_date_may_be_spelt_in_many_ways(read, spelling):
    assert read(f'{HEADER}a,"{spelling}",1,1\n').jobs[0].submit == MARCH_16


@pytest.mark.parametrize(
    "spelling",
    ["93600", "26h", "1d2h", "1 day 2 hours", "26:00:00", "1-02:00:00", "1 day, 2:00:00"],
)
def test_a_duration_may_be_spelt_in_many_ways(read, spelling):
    assert read(f'{HEADER}a,0,"{spelling}",1\n').jobs[0].duration == 93600


def test_a_date_that_can_be_read_in_two_ways_is_settled_by_another_or_by_the_user(read):
    text, april_3 = f"{HEADER}a,03/04/2026 14:30,1,1\n", MARCH_16 + 18 * 86400
    with pytest.raises(InputError, match="dmy for 2026-04-03 or --date-order mdy for 2026-03-04"):
        read(text)
    assert read(text, date_order=DateOrder.DMY).jobs[0].submit == april_3
    assert read(f"{text}b,13/04/2026,1,1\n").jobs[0].submit == april_3


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("a,0,1.234,1", "line 2, column 3 (duration): cannot use '1.234': it can be read in two"),
        ("a,0,01:30,1", "line 2, column 3 (duration): cannot use '01:30': it can be read in two"),
        ("a,0,-5,1", "line 2, column 3 (duration)"),
        ("a,0,5,1.5", "line 2, column 4 (gpus)"),
        ("a,0,5,", "line 2, column 4 (gpus)"),
        ("a,2026-02-30,5,1", "line 2, column 2 (submit)"),
        ("a,14:30,5,1", "line 2, column 2 (submit)"),
        ("a,2026-03-16 14:30 CST,5,1", "line 2, column 2 (submit)"),
        ("a,1773671400000,5,1", "check its unit"),
        ("a,46097.25,5,1", "a spreadsheet's days"),
        ("a,2026-03-16,5,1\nb,60,5,1", "line 3, column 2 (submit): cannot use '60': line 2 has a"),
        ("a,13/04/2026,5,1\nb,04/13/2026,5,1", "in one order throughout"),
        ("a,0,5,1\nTotal,0,5,1", "line 3, column 1 (job): cannot use 'Total'"),
        ("a,0,5,1\n#12,0,5,1", "line 3, column 1: this can be a row or a comment"),
        ("a,0,5,0", "no job ran on a GPU"),
    ],
)
def test_what_cannot_be_read_is_named(read, rows, complaint):
    with pytest.raises(InputError) as raised:
        read(f"{HEADER}{rows}\n")
    assert "trace.csv" in str(raised.value)
    assert complaint in str(raised.value)


def test_an_unknown_header_is_held_against_the_nearest_format(read):
    with pytest.raises(InputError, match=r"line 2: no column named num_gpu;.*sacct --parsable2"):
        read("title\njob_id,submission_time,duration,gpu\n")


def test_a_quoted_name_may_begin_as_a_comment_does(read):
    trace = read(f'{HEADER}"#1 sweep",0,5,1\n# b,0,5,1\n"#note, saved again",,,\n#note\n')
    assert [job.name for job in trace.jobs] == ["#1 sweep"]


def test_files_with_different_clocks_are_refused(save):
    files = [save("a.csv", f"{HEADER}a,0,5,1\n"), save("b.csv", f"{HEADER}b,2026-03-16,5,1\n")]
    with pytest.raises(InputError, match=r"b\.csv: its jobs are over ten years from"):
        read_trace(files, Reading())


def test_an_itp_file_is_a_tenant(save):
    header = "job_id,submission_time,duration,num_gpu\n"
    files = [save("east.csv", f"{header}a,50,10,64\n"), save("west.csv", f"{header}a,20,10,1\n")]
    assert read_trace(files, Reading()).jobs == [
        Job("a", "west", 20, 10, (Part(1),)),
        Job("a", "east", 50, 10, (Part(64),)),
    ]


def test_helios_counts_its_submit_times_in_microseconds(read):
    trace = read(
        "job_id,user,tenant,submit_time,num_chips,num_nodes,duration_s,walltime_limit_s\n"
        "7,ana,vcA,2500000,16,2,24.0,24.0\n"
    )
    assert trace.jobs == [Job("7", "vcA", 2.5, 24, (Part(16, 2),), 24, "ana")]


def test_sacct_gives_jobs_and_not_their_steps(examples):
    trace = read_trace([examples / "sacct.txt"], Reading())
    start = trace.jobs[0].submit
    assert [
        (job.name, job.queue, job.submit - start, job.duration, job.time_limit, job.parts)
        for job in trace.jobs[:6]
    ] == [
        ("4100", "language", 0, 93600, 172800, (Part(16, 2, 128, 1.5 * 2**20),)),
        ("4101_0", "vision", 3600, 2710, 3600, (Part(1, 1, 8, 65536),)),
        ("4101_1", "vision", 3600, 3621, 3600, (Part(1, 1, 8, 65536),)),
        ("4104", "vision", 9000, 10800, None, (Part(8, 1, 32, 262144), Part(2, 1, 16, 65536))),
        ("4106", "language", 10800, 1200, None, (Part(0, 1, 16, 32000),)),
        ("4107", "language", 12000, 21600, 28800, (Part(8, 1, 64, 524288),)),
    ]
    assert trace.left_out == {"never ran": 2}


def test_sacct_may_have_other_columns_for_the_same_facts(read):
    (job,) = read(
        "JobIDRaw|JobName|Partition|QOS|Submit|Start|End|TimelimitRaw|ReqTRES|\n"
        '9|"quick|gpu|high|2026-03-16T14:30:00|2026-03-16T15:00:00|2026-03-16T15:01:30|5|'
        "gres/gpu:a100=2,gres/gpu:t4=1,gres/gpumem=80G|\n",
        queue_column="qos",
    ).jobs
    assert job == Job("9", "high", MARCH_16, 90, (Part(3),), time_limit=300)


def test_a_job_in_two_exports_counts_once_and_as_the_later_saw_it(save):
    row = "1|2026-03-16T14:30:00|2026-03-16T14:30:00|{}|gres/gpu=1\n"
    files = [save(f"{n}.txt", SACCT + row.format(ran)) for n, ran in enumerate(("05:00", "09:00"))]
    trace = read_trace(files, Reading())
    assert [job.duration for job in trace.jobs] == [540]
    assert trace.left_out.total() == 1
    joined = save("joined.txt", "".join(file.read_text() for file in files))
    assert read_trace([joined], Reading()) == trace


def test_the_published_traces_are_read_whole(traces):
    helios = read_trace([traces / "helios-venus/helios_venus_2vc_sept.csv"], Reading()).jobs
    assert (len(helios), sum(job.parts[0].nodes > 1 for job in helios)) == (1867, 875)
    assert len(read_trace([traces / "itp/cluster03.csv"], Reading()).jobs) == 3011
