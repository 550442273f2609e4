//! Other projects' objects, fed to a scheduler as watch events. No controller runs: a case makes the pods that one
//! would. The same kinds meet the real API server in `tests/e2e`.

mod admission;
mod answers;
mod colocation;
mod dialects;
mod hostile;
mod kueue;
mod migration;
mod owners;
mod pools;
mod stage;
mod suspension;
