"""Follows a webhook certificate that something else, such as cert-manager, keeps in a folder."""

from pathlib import Path

import anyio
import structlog

from muster.controllers.key_pair import CERTIFICATE_FILE, KEY_FILE, KeyPair, Serve
from muster.inputs import InputError, limits
from muster.inputs.files import read_bytes

log = structlog.get_logger()

POLL_SECONDS = 1


async def follow_certificate_files(folder: Path, serve: Serve) -> None:
    """While the files are missing or do not match, the last good certificate stays in use."""
    in_use: tuple[bytes, bytes] | None = None
    complaint = None
    while True:
        try:
            files = _read(folder / CERTIFICATE_FILE), _read(folder / KEY_FILE)
            if files != in_use:
                pair = KeyPair.read(*files)
                serve(pair.context, pair.expires)
                log.info("serving the webhook", certificate_expires=pair.expires.isoformat())
            in_use, complaint = files, None
        except (InputError, ValueError) as error:
            if complaint != (complaint := str(error)):
                log.warning(
                    "cannot read the webhook's certificate; retrying",
                    cause=complaint,
                    fix=f"put {CERTIFICATE_FILE} and its {KEY_FILE} in {folder}",
                )
        await anyio.sleep(POLL_SECONDS)


def _read(file: Path) -> bytes:
    return read_bytes(file, limits.SMALL_FILE)
