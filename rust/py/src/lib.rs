//! The Python extension: conversions, and the CPU time that each kind of call takes. The types and
//! the contract are in `python/muster/_native.pyi`.

use std::sync::Mutex;
use std::time::Duration;

use muster_kube::{BadInput, Family, Kind, Level, Request, Sample, Scheduler, Source};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rustix::time::{ClockId, clock_gettime};

type PyRequest = (u64, &'static str, &'static str, String, &'static str, Vec<u8>);
type PyLogLine = (&'static str, &'static str, Vec<(&'static str, String)>);
type PyProgress = (Option<String>, Option<(u16, String)>);

#[derive(Default)]
struct CpuTime {
    read: Duration,
    decide: Duration,
    write: Duration,
}

/// Runs `work`, and adds the CPU time of this thread to `total`.
fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let clock = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let start = clock();
    let result = work();
    *total += clock().saturating_sub(start);
    result
}

#[pyclass(frozen, module = "muster._native")]
struct Engine(Mutex<(Scheduler, CpuTime)>);

impl Engine {
    /// Runs `work` without the GIL. After a panic the state may be half changed, so it is not used again.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl Send + FnOnce(&mut Scheduler, &mut CpuTime) -> PyResult<T>,
    ) -> PyResult<T> {
        py.detach(|| {
            let mut state =
                self.0.lock().map_err(|_| PyRuntimeError::new_err("the engine failed earlier"))?;
            let (scheduler, cpu) = &mut *state;
            work(scheduler, cpu)
        })
    }
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (namespace, instance, pool = ""))]
    fn new(namespace: &str, instance: &str, pool: &str) -> Self {
        Self(Mutex::new((Scheduler::new(namespace, instance).in_pool(pool), CpuTime::default())))
    }

    fn configure(&self, py: Python<'_>, settings: &str) -> PyResult<()> {
        self.run(py, |scheduler, _| scheduler.configure(settings).map_err(value_error))
    }

    fn sources(&self, py: Python<'_>) -> PyResult<Vec<(String, String, bool, bool)>> {
        let row = |Source { kind, name, path }: Source| {
            (name, path, kind.may_be_lacking(), kind.is_dispensable())
        };
        self.run(py, |scheduler, _| Ok(scheduler.sources().cloned().map(row).collect()))
    }

    fn begin_sync(&self, py: Python<'_>, kind: &str) -> PyResult<()> {
        self.run(py, |scheduler, _| {
            find_kind(scheduler, kind).map(|kind| scheduler.begin_sync(kind))
        })
    }

    fn do_without(&self, py: Python<'_>, kind: &str) -> PyResult<()> {
        self.run(py, |scheduler, _| {
            find_kind(scheduler, kind).map(|kind| scheduler.do_without(kind))
        })
    }

    #[pyo3(signature = (kind, page))]
    fn sync(&self, py: Python<'_>, kind: &str, page: Option<&[u8]>) -> PyResult<(String, String)> {
        let page = self.run(py, |scheduler, cpu| {
            let kind = find_kind(scheduler, kind)?;
            timed(&mut cpu.read, || scheduler.sync(kind, page)).map_err(value_error)
        })?;
        Ok((page.resource_version, page.next))
    }

    fn ingest(&self, py: Python<'_>, kind: &str, lines: &[u8]) -> PyResult<PyProgress> {
        let progress = self.run(py, |scheduler, cpu| {
            let kind = find_kind(scheduler, kind)?;
            timed(&mut cpu.read, || scheduler.ingest(kind, lines)).map_err(value_error)
        })?;
        Ok((progress.resource_version.map(String::from), progress.error))
    }

    fn step(
        &self,
        py: Python<'_>,
        now: i64,
        replies: Vec<(u64, u16, PyBackedBytes)>,
        room: usize,
    ) -> PyResult<(Vec<PyRequest>, Option<i64>, Vec<PyLogLine>)> {
        self.run(py, |scheduler, cpu| {
            timed(&mut cpu.read, || {
                replies
                    .iter()
                    .for_each(|(id, status, body)| scheduler.settle(now, *id, *status, body))
            });
            // Reading the clock costs more than a step with nothing to decide, so that one is not
            // timed by itself.
            let has_decisions = scheduler.has_decisions(now);
            if has_decisions {
                timed(&mut cpu.decide, || scheduler.decide(now));
            }
            let requests = timed(&mut cpu.write, || {
                if !has_decisions {
                    scheduler.decide(now);
                }
                scheduler.requests(now, room)
            })
            .into_iter();
            let requests =
                requests.map(|(id, Request { purpose, method, path, content_type, body })| {
                    (id, purpose, method, path, content_type, body)
                });
            let log = scheduler.take_log().into_iter().map(|line| {
                (
                    if line.level == Level::Info { "info" } else { "warning" },
                    line.event,
                    line.fields,
                )
            });
            Ok((requests.collect(), scheduler.next_wakeup(now), log.collect()))
        })
    }

    fn answer(&self, py: Python<'_>, now: i64, question: &[u8]) -> PyResult<Vec<u8>> {
        self.run(py, |scheduler, _| Ok(scheduler.answer(now, question)))
    }

    fn start_meter(&self, py: Python<'_>, checkpoint: &str) -> PyResult<()> {
        self.run(py, |scheduler, _| scheduler.start_meter(checkpoint).map_err(value_error))
    }

    fn read_meter(&self, py: Python<'_>, now: i64) -> PyResult<Option<String>> {
        self.run(py, |scheduler, cpu| Ok(timed(&mut cpu.decide, || scheduler.read_meter(now))))
    }

    fn meter_changes(&self, py: Python<'_>) -> PyResult<u64> {
        self.run(py, |scheduler, _| Ok(scheduler.meter_changes()))
    }

    fn query(&self, py: Python<'_>, question: &str) -> PyResult<String> {
        if question != "metrics" {
            return Err(PyValueError::new_err(format!("unknown question {question:?}")));
        }
        self.run(py, |scheduler, cpu| {
            let phases = [("read", cpu.read), ("decide", cpu.decide), ("write", cpu.write)];
            let samples =
                phases.map(|(phase, time)| Sample::new([("phase", phase)], time.as_secs_f64()));
            let mut families = scheduler.metrics();
            families.push(Family::new(
                "muster_engine_cpu_seconds_total",
                "CPU time in the engine, by phase.",
                samples,
            ));
            Ok(serde_json::to_string(&families).expect("every key is a string"))
        })
    }
}

#[pyclass(frozen, module = "muster._native")]
struct Door(muster_kube::Door);

#[pymethods]
impl Door {
    #[new]
    #[pyo3(signature = (settings, pool = ""))]
    fn new(settings: &str, pool: &str) -> PyResult<Self> {
        muster_kube::Door::new(settings).map(|door| Self(door.in_pool(pool))).map_err(value_error)
    }

    fn review(&self, manifest: &[u8], is_new: bool) -> PyResult<(Option<String>, Option<String>)> {
        self.0.review(manifest, is_new).map_err(value_error)
    }
}

#[pyclass(frozen, module = "muster._native")]
struct Leaving(muster_kube::Leaving);

type PyStep = (&'static str, String, &'static str, Vec<u8>);

#[pymethods]
impl Leaving {
    #[new]
    fn new(settings: &str, pool: &str) -> PyResult<Self> {
        muster_kube::Leaving::new(settings, pool).map(Self).map_err(value_error)
    }

    fn job_kinds(&self) -> Vec<(&str, &str)> {
        self.0.job_kinds().collect()
    }

    fn part_with(&self, manifest: &[u8]) -> PyResult<Option<(String, Vec<PyStep>)>> {
        let step = |it: Request| (it.method, it.path, it.content_type, it.body);
        let parting = self.0.part_with(manifest).map_err(value_error)?;
        Ok(parting.map(|it| (format!("{:?}", it.fate), it.next.into_iter().map(step).collect())))
    }
}

fn value_error(error: BadInput) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn find_kind(scheduler: &Scheduler, name: &str) -> PyResult<Kind> {
    let kind = scheduler.sources().find(|source| source.name == name).map(|source| source.kind);
    kind.ok_or_else(|| PyValueError::new_err(format!("unknown kind {name:?}")))
}

#[pyfunction]
fn check_pod(pod: &[u8]) -> PyResult<Option<String>> {
    muster_kube::check_pod(pod).map_err(value_error)
}

#[pyfunction]
fn migrate(objects: &[u8]) -> PyResult<String> {
    muster_kube::migrate(objects).map_err(value_error)
}

#[pyfunction]
fn migrated_kinds() -> Vec<(String, String, String)> {
    muster_kube::migrated_kinds()
}

#[pyfunction]
fn dispatched_kinds(settings: &str) -> PyResult<Vec<Vec<String>>> {
    muster_kube::dispatched_kinds(settings).map_err(value_error)
}

#[pyfunction]
fn owner_kinds() -> &'static str {
    muster_kube::BUILT_IN_KINDS
}

#[pyfunction]
fn reads_annotation(key: &str) -> bool {
    muster_kube::reads_annotation(key)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(check_pod, module)?)?;
    module.add_function(wrap_pyfunction!(migrate, module)?)?;
    module.add_function(wrap_pyfunction!(migrated_kinds, module)?)?;
    module.add_function(wrap_pyfunction!(dispatched_kinds, module)?)?;
    module.add_function(wrap_pyfunction!(owner_kinds, module)?)?;
    module.add_function(wrap_pyfunction!(reads_annotation, module)?)?;
    module.add_class::<Door>()?;
    module.add_class::<Leaving>()?;
    module.add_class::<Engine>()
}
