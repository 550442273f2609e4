"""Stand-ins for the operators of other projects' kinds.

Each makes what the real one makes, at the moment when it would, with the same labels and owners.
They also play the controllers of the Jobs, StatefulSets and Deployments that they make, so that a
test can hold back one pod. Do not run the real controllers of those kinds beside them.
"""

from contextlib import suppress
from copy import deepcopy
from functools import partial

from muster.objects import pods as facts
from muster.objects.manifests import container
from muster.sandbox.api import ApiError
from muster.sandbox.definitions import definition

JOBSET = "jobset.sigs.k8s.io/"
LWS = "leaderworkerset.sigs.k8s.io/"
TRAINING = "training.kubeflow.org/"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"


class Operators:
    """They act whenever the scene looks at the cluster, and so need no thread."""

    def __init__(self, cluster, namespace="default", kinds=None):
        """It installs the definitions of `kinds`, or else of all."""
        self.withheld = set()
        """The names of pods that are not made for now."""
        self._cluster, self._api, self._namespace = cluster, cluster.api, namespace
        self._submitted, self._made, self._wanted, self._pods = [], {}, set(), {}
        wanted = (it for it in DEFINITIONS if not kinds or it["spec"]["names"]["kind"] in kinds)
        cluster.define(*wanted)
        cluster.actors.append(self.reconcile)

    def submit(self, *manifests):
        for manifest in manifests:
            self._api.create(manifest)
            if manifest["kind"] in OPERATORS:
                self.adopt(manifest)
                self._cluster.follow(manifest["metadata"]["name"])
        self.reconcile()

    def adopt(self, manifest):
        """Act for an owner that someone else has created."""
        self._submitted.append(_key(manifest))

    def reconcile(self):
        """Make what is wanted, and delete what no longer is."""
        listed = self._api.list("Pod", self._namespace)
        self._pods = {_name(pod): {"apiVersion": "v1", "kind": "Pod", **pod} for pod in listed}
        self._wanted = set()
        for key in self._submitted:
            owner = self.get(*key)
            OPERATORS[owner["kind"]](self, owner)
        for key in self._made.keys() - self._wanted:
            del self._made[key]
            with suppress(ApiError):  # Muster may have deleted it first
                self._api.delete(*key, self._namespace, propagationPolicy="Background")

    def get(self, kind, name):
        return self._api.get(kind, name, self._namespace)

    def has_job(self, name):
        return ("batch/v1/Job", name) in self._made

    def make(self, owner, api_version, kind, name, spec, *, controller=True, **meta):
        """Return the child as it is in the cluster, or None if it is withheld."""
        if name in self.withheld and kind == "Pod":
            return None
        meta |= {"name": name, "namespace": self._namespace}
        meta["ownerReferences"] = [reference_to(owner, controller)]
        child = {"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec}
        key = _key(child)
        found = self._pods.get(name) if kind == "Pod" else self._made.get(key)
        if found is None:
            found = self._api.create(child)
        elif "suspend" in spec and spec["suspend"] != found["spec"]["suspend"]:
            found = self._api.patch(*key, {"spec": {"suspend": spec["suspend"]}}, self._namespace)
        self._made[key] = found
        self._wanted.add(key)
        return found

    def pod(self, owner, name, template, labels=None):
        template = _labelled(template, labels or {})
        meta = {field: template["metadata"].get(field) for field in ("labels", "annotations")}
        return self.make(owner, "v1", "Pod", name, template["spec"], **meta)


def reference_to(owner, controller=True):
    return {
        **{field: owner[field] for field in ("apiVersion", "kind")},
        **{field: owner["metadata"][field] for field in ("name", "uid")},
        "controller": controller,
    }


def job(run, owner, name, spec, **meta):
    """Returns its pods."""
    spec = deepcopy(spec)
    spec["template"]["spec"].setdefault("restartPolicy", "OnFailure")
    made = run.make(owner, "batch/v1", "Job", name, spec, **meta)
    spec = made["spec"]
    size = min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
    pods = []
    for index in range(0 if spec["suspend"] else size):
        # JobSet's webhook refuses the others until it knows where the first pod is.
        if index and EXCLUSIVE in facts.annotations(made) and not _all(facts.node_of, pods[:1]):
            break
        labels = {COMPLETION_INDEX: index} if spec["completionMode"] == "Indexed" else {}
        pods.append(run.pod(made, f"{name}-{index}", spec["template"], labels))
    return pods


def job_set(run, owner):
    spec, pods, jobs = owner["spec"], {}, 0
    in_order = spec.get("startupPolicy", {}).get("startupPolicyOrder") == "InOrder"
    exclusive = {key: value for key, value in facts.annotations(owner).items() if key == EXCLUSIVE}
    for part in spec["replicatedJobs"]:
        first, jobs = jobs, jobs + part.get("replicas", 1)
        needs = [{"name": name, "status": "Ready"} for name in pods if in_order]
        reached = all(
            _all(_STATUS[need["status"]], pods[need["name"]] or [None])
            for need in needs or part.get("dependsOn", ())
        )
        pods[part["name"]] = []
        for index in range(jobs - first if reached else 0):
            labels = {
                JOBSET + "jobset-name": _name(owner),
                JOBSET + "replicatedjob-name": part["name"],
                JOBSET + "job-index": index,
                JOBSET + "job-global-index": first + index,
            }
            template = _labelled(part["template"], labels, exclusive)
            own = {"completionMode": "Indexed", **template["spec"]}
            own.setdefault("completions", own.get("parallelism", 1))
            own["template"] = _labelled(own["template"], labels, exclusive)
            own["suspend"] = spec.get("suspend", False)
            name = f"{_name(owner)}-{part['name']}-{index}"
            pods[part["name"]] += job(run, owner, name, own, **template["metadata"])


def train_job(run, owner):
    runtime = owner["spec"]["runtimeRef"]
    spec = run.get(runtime["kind"], runtime["name"])["spec"]["template"]["spec"]
    size = owner["spec"]["trainer"]["numNodes"]
    for part in spec["replicatedJobs"]:
        if part["name"] == "node":
            part["template"]["spec"] |= {"parallelism": size, "completions": size}
    spec["suspend"] = owner["spec"].get("suspend", False)
    job_set(run, run.make(owner, "jobset.x-k8s.io/v1alpha2", "JobSet", _name(owner), spec))


def leader_worker_set(run, owner):
    group = owner["spec"]["leaderWorkerTemplate"]
    size, count = group.get("size", 1), owner["spec"].get("replicas", 1)
    copied = {"labels": facts.labels(owner), "annotations": facts.annotations(owner)}

    def stateful_set(parent, template, labels, start, replicas):
        labels = {LWS + "name": _name(owner), **labels}
        spec = {
            "replicas": replicas,
            "ordinals": {"start": start},
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": _labelled(template, labels, {LWS + "size": size}),
        }
        return run.make(parent, "apps/v1", "StatefulSet", _name(parent), spec, **copied)

    def member(parent, index, label):
        labels = {LWS + label: index, "apps.kubernetes.io/pod-index": index}
        return run.pod(parent, f"{_name(parent)}-{index}", parent["spec"]["template"], labels)

    template = group.get("leaderTemplate", group["workerTemplate"])
    leaders = stateful_set(owner, template, {LWS + "worker-index": "0"}, 0, count)
    awaited = _is_ready if owner["spec"].get("startupPolicy") == "LeaderReady" else bool
    for index in range(count):
        leader = member(leaders, index, "group-index")
        if size > 1 and _all(awaited, [leader]):
            labels = {LWS + "group-index": str(index)}
            workers = stateful_set(leader, group["workerTemplate"], labels, 1, size - 1)
            for rank in range(1, size):
                member(workers, rank, "worker-index")


def training_job(field, run, owner):
    if owner["spec"].get("runPolicy", {}).get("suspend"):
        return
    roles = owner["spec"][field]
    master = next(role for role in ("Chief", "Master", "Worker") if role in roles)
    for role, part in roles.items():
        for index in range(part.get("replicas", 1)):
            labels = {TRAINING + "replica-type": role.lower(), TRAINING + "replica-index": index}
            if (role, index) == (master, 0):
                labels[TRAINING + "job-role"] = "master"
            run.pod(owner, f"{_name(owner)}-{role.lower()}-{index}", part["template"], labels)


def mpi_job(run, owner):
    spec, workers = owner["spec"], []
    launcher, worker = (spec["mpiReplicaSpecs"][role] for role in ("Launcher", "Worker"))
    suspended = spec.get("runPolicy", {}).get("suspend", False)
    for index in range(0 if suspended else worker.get("replicas", 0)):
        labels = {TRAINING + "job-role": "worker", TRAINING + "replica-index": index}
        workers.append(run.pod(owner, f"{_name(owner)}-worker-{index}", worker["template"], labels))
    # The Job outlasts a suspension, so after one the launcher does not wait for the workers.
    name, waits = f"{_name(owner)}-launcher", spec.get("launcherCreationPolicy", "AtStartup")
    if waits == "AtStartup" or run.has_job(name) or _all(_is_ready, workers):
        template = _labelled(launcher["template"], {TRAINING + "job-role": "launcher"})
        hidden = {"name": "NVIDIA_VISIBLE_DEVICES"}  # with no value, to keep it from the GPUs
        template["spec"]["containers"][0].setdefault("env", []).append(hidden)
        job(run, owner, name, {"template": template, "suspend": suspended})


def ray_cluster(run, owner):
    """Returns its pods."""
    spec, name = owner["spec"], _name(owner)
    if spec.get("suspend"):
        return []

    def member(suffix, part, labels):
        labels = {f"ray.io/{key}": value for key, value in {"cluster": name, **labels}.items()}
        return run.pod(owner, f"{name}-{suffix}", part["template"], labels)

    pods = [member("head", spec["headGroupSpec"], {"node-type": "head", "group": "headgroup"})]
    for part in spec.get("workerGroupSpecs", ()):
        wanted = max(part.get("replicas", 0), part.get("minReplicas", 0))
        group, hosts = part["groupName"], part.get("numOfHosts", 1)
        for index in range(min(wanted, part.get("maxReplicas", wanted)) * hosts):
            replica, host = divmod(index, hosts)
            labels = {"node-type": "worker", "group": group, "worker-group-replica-index": replica}
            if hosts > 1:
                labels["replica-host-index"] = host
            pods.append(member(f"{group}-{index}", part, labels))
    return pods


def ray_owner(field, run, owner):
    """A RayJob or a RayService. Suspended, it has no cluster."""
    spec, name = owner["spec"], _name(owner)
    if spec.get("suspend"):
        return
    copied = {"labels": facts.labels(owner), "annotations": facts.annotations(owner)}
    cluster = run.make(owner, "ray.io/v1", "RayCluster", f"{name}-ray", spec[field], **copied)
    if _all(_is_ready, ray_cluster(run, cluster)) and "submitterPodTemplate" in spec:
        job(run, owner, name, {"template": spec["submitterPodTemplate"]})


def spark_application(run, owner):
    def member(parent, role, suffix, labels):
        part = owner["spec"][role]
        main = container(gpus=part.get("gpu", {}).get("quantity", 0), cpu=part.get("cores", 1))
        spec = {key: part[key] for key in ("schedulerName", "nodeSelector") if key in part}
        application = f"spark-{owner['metadata']['uid'].replace('-', '')}"
        labels |= {**facts.labels(owner), "spark-app-selector": application, "spark-role": role}
        template = {"spec": {**spec, "containers": [main]}}
        return run.pod(parent, f"{_name(owner)}-{suffix}", template, labels)

    driver = member(owner, "driver", "driver", {})
    if _all(_is_ready, [driver]):
        for number in range(1, owner["spec"]["executor"].get("instances", 1) + 1):
            member(driver, "executor", f"exec-{number}", {"spark-exec-id": number})


def flink_deployment(run, owner):
    """In native mode, with one slot for each task manager."""
    spec, name = owner["spec"], _name(owner)

    def template(role):
        own = spec[role].get("podTemplate", {}).get("spec", {})
        merged = {"containers": [{"name": "main"}], **spec["podTemplate"]["spec"], **own}
        merged["containers"] = [{"image": spec["image"], **each} for each in merged["containers"]]
        labels = {"type": "flink-native-kubernetes", "app": name, "component": role.lower()}
        return _labelled({"spec": merged}, labels)

    first = template("jobManager")
    one = {"replicas": 1, "selector": {"matchLabels": facts.labels(first)}, "template": first}
    deployment = run.make(owner, "apps/v1", "Deployment", name, one, controller=False)
    replicas = run.make(deployment, "apps/v1", "ReplicaSet", f"{name}-jobmanager", one)
    if _all(_is_ready, [run.pod(replicas, f"{name}-jobmanager-0", first)]):
        for number in range(1, spec["job"]["parallelism"] + 1):
            run.pod(deployment, f"{name}-taskmanager-1-{number}", template("taskManager"))


def workflow(run, owner):
    """Only its first group of steps."""
    spec = owner["spec"]
    templates = {each["name"]: each for each in spec["templates"]}
    shared = {key: spec[key] for key in ("schedulerName", "nodeSelector") if key in spec}
    labels = {"workflows.argoproj.io/workflow": _name(owner)}
    for step in templates[spec["entrypoint"]]["steps"][0]:
        main = {"name": "main", **templates[step["template"]]["container"]}
        template = {"spec": {**shared, "containers": [main]}}
        run.pod(owner, f"{_name(owner)}-{step['name']}", template, labels)


def _name(item):
    return item["metadata"]["name"]


def _key(item):
    return f"{item['apiVersion']}/{item['kind']}", _name(item)


def _labelled(template, labels, annotations=None):
    template = deepcopy(template)
    meta = template.setdefault("metadata", {})
    for field, more in (("labels", labels), ("annotations", annotations or {})):
        meta[field] = (meta.get(field) or {}) | {key: str(value) for key, value in more.items()}
    return template


def _all(holds, pods):
    return all(pod and holds(pod) for pod in pods)


def _is_ready(pod):
    return pod["status"]["phase"] in ("Running", "Succeeded")


_STATUS = {"Ready": _is_ready, "Complete": lambda pod: pod["status"]["phase"] == "Succeeded"}
_KINDS = (
    ("jobset.x-k8s.io/v1alpha2", "JobSet", job_set),
    ("trainer.kubeflow.org/v1alpha1", "TrainJob", train_job),
    ("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", None),
    ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", leader_worker_set),
    ("kubeflow.org/v1", "PyTorchJob", partial(training_job, "pytorchReplicaSpecs")),
    ("kubeflow.org/v1", "TFJob", partial(training_job, "tfReplicaSpecs")),
    ("kubeflow.org/v1", "XGBoostJob", partial(training_job, "xgbReplicaSpecs")),
    ("kubeflow.org/v1", "JAXJob", partial(training_job, "jaxReplicaSpecs")),
    ("kubeflow.org/v1", "PaddleJob", partial(training_job, "paddleReplicaSpecs")),
    ("kubeflow.org/v2beta1", "MPIJob", mpi_job),
    ("ray.io/v1", "RayCluster", ray_cluster),
    ("ray.io/v1", "RayJob", partial(ray_owner, "rayClusterSpec")),
    ("ray.io/v1", "RayService", partial(ray_owner, "rayClusterConfig")),
    ("sparkoperator.k8s.io/v1beta2", "SparkApplication", spark_application),
    ("flink.apache.org/v1beta1", "FlinkDeployment", flink_deployment),
    ("argoproj.io/v1alpha1", "Workflow", workflow),
)
OPERATORS = {kind: operator for _, kind, operator in _KINDS if operator}
DEFINITIONS = [definition(api_version, kind) for api_version, kind, _ in _KINDS]
