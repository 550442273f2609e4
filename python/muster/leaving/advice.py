"""What the operator should know, and what to run next."""

from muster.controllers.dispatch.copies import ORIGIN
from muster.controllers.dispatch.jobs import ADMISSION
from muster.leaving.census import Census
from muster.leaving.release import Release
from muster.objects import Object


def notes(release: Release, report: Object, census: Census) -> list[str]:
    name, settings = release.pool.scheduler_name, release.settings
    due = {
        "This Muster is not installed, so its settings are gone. Kinds that were added in "
        "`owners`, and work that was written for Kueue, are not looked at.": not release.name,
        f"A manifest that itself has the gate {ADMISSION}, or `suspend: true` for Muster to lift, "
        "will make work that waits for ever. Take those out.": report["freed"],
        f"Pods that name the scheduler {name} run on ({census.running:,} now), but nothing will "
        "bind their replacements. Change schedulerName in their manifests.": census.running,
        f"Muster stood in for {', '.join(settings.take_over)}. Start that again for the work "
        "that is written for it.": settings.take_over,
        "Batch pods that run stay, and once the agent has gone nothing keeps them out of the "
        "services' way. Delete them.": report["withdrawn"],
        "Copies that never started keep their room on the workers. On each worker, run: kubectl "
        f"delete jobs -A -l '{ORIGIN},{ADMISSION}!=Admitted', and the same for other kinds of "
        "job.": settings.dispatch.workers or report["abroad"] or report["stranded"],
        "A manager sends jobs here. Those that had not started stay suspended, and it offers them "
        "elsewhere. When the rest have ended, take this cluster out of its dispatch.workers.": (
            census.copies
        ),
        f"Work that is held for a pool which has no Muster is left so ({census.poolless:,} now). "
        "To free it, run this with --pool NAME.": census.poolless,
        f"The ordinary Muster, if there is one, holds new work that names pool {release.pool.name}."
        " Take the label muster.sh/pool off such work, and off the pool's nodes and queues.": (
            release.pool.name and not release.is_last
        ),
    }
    return [note for note, applies in due.items() if applies]


def next_steps(release: Release, report: Object) -> list[Object]:
    """Each with a `command`, and `when` to run it."""
    where, pool = release.namespace, release.pool.name
    again = f"muster prepare-uninstall --muster-namespace {where}" + f" --pool {pool}" * bool(pool)
    steps = []
    if release.name:
        steps.append((f"helm uninstall {release.name} -n {where}", "Next"))
    if report["keptHolders"]:
        steps.append((again, "Once the sharers have ended, and before the namespace is deleted"))
    if release.is_last:
        drop = "kubectl get crd -o name | grep '\\.muster\\.sh$' | xargs kubectl delete"
        steps.append((drop, "If you will not reinstall, to drop the queues and records too"))
    return [{"command": command, "when": when} for command, when in steps]


def way_back(release: Release) -> str | None:
    """The replicas are no longer Helm's to set, unless it is forced."""
    upgrade = f"helm upgrade {release.name} CHART -n {release.namespace} --reuse-values"
    return f"{upgrade} --force-conflicts" if release.name else None
