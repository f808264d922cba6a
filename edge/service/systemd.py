"""Talking to systemd: readiness, the watchdog, and log lines that the journal files by priority."""

import logging
import os
import socket
import sys
from contextlib import suppress

SYSLOG_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


def notify(*lines: str) -> None:
    """sd_notify(3). Does nothing outside systemd."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        address = "\0" + address[1:] if address.startswith("@") else address
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            sender.setblocking(False)
            sender.sendto("\n".join(map(_one_line, lines)).encode(), address)


class LineFormatter(logging.Formatter):
    """One line for each event, whatever a peer has put into its text."""

    def __init__(self) -> None:
        super().__init__()
        stream = os.fstat(sys.stderr.fileno())
        self._to_journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"

    def format(self, record: logging.LogRecord) -> str:
        text = _one_line(super().format(record))
        if self._to_journal:
            return f"<{SYSLOG_PRIORITIES.get(record.levelno, 2)}>{text}"
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname.lower():7} {text}"


def set_up_logging() -> None:
    """Log to stderr: our own events from INFO up, and libraries' from WARNING."""
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("platevision").setLevel(logging.INFO)


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
