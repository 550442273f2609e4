"""Takes a snapshot of a cluster, with nothing but GET requests."""

from collections.abc import Callable

from muster.cluster import listing
from muster.cluster.client import ApiError, Client
from muster.cluster.listing import PAGE
from muster.cluster.response import NO_ANSWER, Response
from muster.config import Settings, SettingsError, parse_settings
from muster.config.pool import LABEL as POOL
from muster.controllers.settings import KEY, LAST_GOOD, NAME
from muster.snapshots.writing import Sink, Writer

_RIGHTS = "A snapshot takes the right to read the whole cluster, as an administrator has"


class SnapshotError(Exception):
    """The message is written for the user."""


async def take(
    client: Client, sink: Sink, namespace: str, warn: Callable[[str], None]
) -> dict[str, int]:
    """Returns how many objects each path had."""
    try:
        groups = (await listing.read(client, "/apis", "groups"))["groups"]
        served = {f"/apis/{it['groupVersion']}" for group in groups for it in group["versions"]}
        settings, pool = await _settings(client, namespace, warn)
        writer = Writer(sink, settings, namespace, pool)
        # Pods come first, so that the nodes and owners that they name are in the later lists.
        for kind, path, is_optional, is_foreign in writer.sources:
            if is_optional and path.rpartition("/")[0] not in served:
                continue
            try:
                await _list(client, path, writer)
            except ApiError as error:
                if error.response.status in (NO_ANSWER, 401) or not is_optional:
                    raise
                if error.response.status == 404 or not await listing.is_served(client, path):
                    continue
                if not is_foreign:
                    raise
                writer.add_unread(path, str(error))
                warn(f"{kind} cannot be listed, and the snapshot goes without: {error}")
    except ApiError as error:
        raise SnapshotError(_complaint(error.response)) from error
    writer.end()
    return writer.counts


def _complaint(response: Response) -> str:
    match response.status:
        case 401:
            return "the server does not accept your credentials; log in again"
        case 403:
            return f"{response.message}. {_RIGHTS}"
        case 410:
            return "a list took so long that it expired; try again nearer to the cluster"
        case _:
            return response.message


async def _settings(
    client: Client, namespace: str, warn: Callable[[str], None]
) -> tuple[Settings, str]:
    """As a scheduler that starts now would take them, and its pool."""
    # The scheduler's own role lets it list this one, and not get it.
    path = f"/api/v1/namespaces/{namespace}/configmaps?fieldSelector=metadata.name%3D{NAME}"
    if not (found := (await listing.read(client, path, "items"))["items"]):
        warn(f"no ConfigMap {namespace}/{NAME}: saving default settings. Check --muster-namespace")
        return Settings(), ""
    meta, data = found[0]["metadata"], found[0].get("data") or {KEY: ""}
    pool = meta.get("labels", {}).get(POOL, "")
    try:
        return parse_settings(data[KEY]), pool
    except (KeyError, SettingsError) as error:
        problem = f"it has no {KEY}" if isinstance(error, KeyError) else str(error)
    try:
        settings = parse_settings(meta.get("annotations", {}).get(LAST_GOOD, ""))
    except SettingsError:
        settings = Settings()
    using = "the defaults" if settings == Settings() else "the last good settings"
    warn(f"ConfigMap {namespace}/{NAME} is refused, so {using} are saved: {problem}")
    return settings, pool


async def _list(client: Client, path: str, writer: Writer) -> None:
    async for page in listing.pages(client, path, size=PAGE):
        items = page["items"]
        # A definition may give its lists any kind, but then its items say their own.
        kind = (items and items[0].get("kind")) or page["kind"].removesuffix("List")
        writer.add(path, kind, items)
