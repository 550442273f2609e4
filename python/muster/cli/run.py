"""`muster run`: reads the arguments, and turns how the scheduler ended into an exit status."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.exits import BAD_INPUT, FAILURE, fail
from muster.cli.options import USUAL_NAMESPACE, Context, Kubeconfig
from muster.cli.values import check_namespace, read_address, read_pool, read_settings


def run(
    namespace: Annotated[
        str,
        typer.Option("--namespace", "-n", help="Where the settings, lease and holder pods live."),
    ] = USUAL_NAMESPACE,
    pool: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Have the nodes and queues labelled muster.sh/pool=NAME, and answer to "
            "schedulerName muster-NAME. Default: those without that label, and muster.",
        ),
    ] = "",
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            help="Serve /metrics, /healthz and /readyz here. With no host, on every address.",
        ),
    ] = "127.0.0.1:8080",
    webhook_listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve the admission webhooks here, over TLS."),
    ] = None,
    webhook_cert_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Follow tls.crt and tls.key in here. Default: Muster keeps its own certificate.",
        ),
    ] = None,
    queries: Annotated[
        bool, typer.Option(help="Answer `muster explain` and the like, for users with a token.")
    ] = True,
    query_listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Take those questions here, over TLS. Default: a free port of --listen's host.",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read the settings once from here, not the ConfigMap."),
    ] = None,
    leader_election: Annotated[
        bool, typer.Option(help="Turn this off only if no other Muster can be running.")
    ] = True,
    lease_duration: Annotated[
        int,
        typer.Option(
            min=2,
            max=3600,
            metavar="SECONDS",
            help="A standby takes over when the leader has been silent this long. A leader that "
            "cannot renew its lease stops after two thirds of it.",
        ),
    ] = 15,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run the scheduler."""
    check_namespace(namespace)
    address = read_address("--listen", listen)
    webhook = None if webhook_listen is None else read_address("--webhook-listen", webhook_listen)
    if query_listen is not None and not queries:
        fail(BAD_INPUT, "--query-listen and --no-queries contradict each other; give one")
    # With no host at all, IPv4 and IPv6 would each get a free port of their own.
    query = (address[0] or "0.0.0.0", 0)
    if query_listen is not None:
        query = read_address("--query-listen", query_listen)
    if webhook_cert_dir and not webhook:
        fail(BAD_INPUT, "--webhook-cert-dir needs --webhook-listen to say where to serve")
    if webhook_cert_dir and not webhook_cert_dir.is_dir():
        fail(BAD_INPUT, f"--webhook-cert-dir {webhook_cert_dir}: no such folder")
    # Until the scheduler takes it over. As a container's first process, Muster would ignore it.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    settings = read_settings(config) if config else None
    own_pool = read_pool(pool)

    import anyio

    from muster.cli.scheduler import run_scheduler
    from muster.cluster.credentials import CredentialSource
    from muster.cluster.lease import Timing

    arguments = (CredentialSource(kubeconfig, context), namespace, own_pool, address, settings)
    election = Timing.lasting(lease_duration) if leader_election else None
    options = (election, webhook, webhook_cert_dir, query if queries else None)
    with exit_statuses():
        anyio.run(run_scheduler, *arguments, *options, backend_options={"use_uvloop": True})


@contextmanager
def exit_statuses() -> Iterator[None]:
    """Around a command that runs until it is stopped, and logs."""
    import structlog

    from muster.cluster.credentials import CredentialsError
    from muster.config import SettingsError
    from muster.logs import start_logging
    from muster.server.listening import ListenError

    start_logging()
    try:
        yield
    except (CredentialsError, SettingsError) as error:
        fail(BAD_INPUT, str(error))
    except ListenError as error:
        fail(FAILURE, str(error))
    except KeyboardInterrupt:
        raise
    except BaseException:  # A panic in the engine is not an Exception.
        structlog.get_logger().critical("stopped by a fault in Muster", exc_info=True)
        raise typer.Exit(FAILURE) from None
