"""A real Kubernetes control plane on loopback, shared by the demo, the tests and the benchmark.

etcd, the API server, Helm and Muster are the real programs. Only the kubelet is simulated. The
stand-in kubelet and the audit judge Muster, so they share no code with its engine.
"""


class SandboxError(Exception):
    """The sandbox could not do something. The message is written for the user."""
