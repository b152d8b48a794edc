"""How a call reports to its caller: one progress callback, and the "mtkit" logger."""

from collections.abc import Callable, Iterable

from mtkit import host
from mtkit.errors import render
from mtkit.streams import Report

OnProgress = Callable[[float, str], None]  # receives the fraction that is done (0 if unknown), and a line of status

logger = host.get_logger("mtkit")


def log_warnings(warnings: Iterable[str]) -> list[str]:
    """Log the warnings, and return them as they were logged."""
    rendered = list(map(render, warnings))
    for warning in rendered:
        logger.warning("%s", warning)
    return rendered


def log_report(report: Report) -> Report:
    """Log what a command would print: its summary as INFO, and its warnings as WARNING."""
    report.notes = list(map(render, report.notes))
    for line in report.summary():
        logger.info("%s", line)
    report.warnings = log_warnings(report.warnings)
    return report
