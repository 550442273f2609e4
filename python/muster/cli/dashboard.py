"""`muster dashboard`."""

import ipaddress
from typing import Annotated

import typer

from muster.answers import Oracle
from muster.cli.exits import BAD_INPUT, fail, print_json, tell
from muster.cli.options import Format, Namespace, Output, Source, grouped
from muster.cli.values import read_address


@grouped
def dashboard(
    source: Source,
    listen: Annotated[
        str,
        typer.Option(metavar="HOST:PORT", help="A loopback address. Port 0 takes a free one."),
    ] = "127.0.0.1:0",
    output: Output = Format.TABLE,
    namespace: Namespace = None,
) -> None:
    """Serve a live, read-only page of queues, nodes and waiting jobs, on this machine only."""
    address = _loopback(listen)

    import anyio

    from muster.dashboard.feed import Feed
    from muster.dashboard.site import serve

    async def work(oracle: Oracle) -> None:
        feed = Feed(oracle, namespace or oracle.namespace)
        await feed.refresh()
        async with serve(feed, address) as url:
            tell("Open this address, and keep it to yourself. Ctrl-C ends.")
            if output is Format.JSON:
                print_json({"url": url})
            else:
                typer.echo(url)
            await anyio.sleep_forever()

    source.ask(work)


def _loopback(listen: str) -> tuple[str, int]:
    host, port = read_address("--listen", listen)
    host = "127.0.0.1" if host == "localhost" else host
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = False
    if not is_loopback:
        fail(
            BAD_INPUT,
            f"--listen {listen!r}: the page shows what your credentials may see, so it is served "
            f"on loopback only; use 127.0.0.1:{port}, and `ssh -L` to reach it from elsewhere",
        )
    return host, port
