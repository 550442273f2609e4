"""One log on standard error: a JSON object a line, or aligned text on a terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from structlog.typing import Processor


def start_logging() -> None:
    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
    ]
    render: list[Processor] = [
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    if sys.stderr.isatty():
        # Fields hold text that users wrote. As reprs they cannot carry escape codes or new lines.
        render = [
            structlog.dev.ConsoleRenderer(
                repr_native_str=True,
                timestamp_key="time",
                exception_formatter=structlog.dev.plain_traceback,
            )
        ]
    structlog.configure(
        processors=[*stamps, *render], logger_factory=structlog.WriteLoggerFactory(sys.stderr)
    )
    set_log_level("info")

    libraries = logging.StreamHandler(sys.stderr)
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamps,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


@contextmanager
def silenced() -> Iterator[None]:
    """For a command that borrows the scheduler's parts. What its user must know is raised."""
    before = structlog.get_config()["wrapper_class"]
    set_log_level("critical")
    try:
        yield
    finally:
        structlog.configure(wrapper_class=before)


def set_log_level(level: str) -> None:
    number = logging.getLevelNamesMapping()[level.upper()]
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(number))
