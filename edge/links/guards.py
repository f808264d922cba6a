"""The limits that keep one client from disturbing the others, and the reporting of errors, for every link."""

import errno
import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from platevision.core.errors import InputError
from platevision.core.messages import Refused

MAX_CONNECTIONS_PER_PEER = 32  # per address, so that one machine cannot use up another's places
MAX_UNSENT_BYTES = 256_000  # a client that is further behind than this is dropped
FLOOD_PAUSE_S = 0.001  # lets other clients run, and bounds the processor time that one connection takes
LOG_LINES_PER_S = 1.0
LOG_LINES_AT_ONCE = 10

log = logging.getLogger(__name__)


class RateLimit:
    """A token bucket: `per_s` events a second, and `burst` at once after a rest."""

    def __init__(self, per_s: float, burst: float) -> None:
        self._per_s, self._burst = per_s, burst
        self._tokens, self._counted_at_s = burst, time.monotonic()

    def allows(self) -> bool:
        """Take a token if there is one, and say whether there was."""
        now_s = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now_s - self._counted_at_s) * self._per_s)
        self._counted_at_s = now_s
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


class Incidents:
    """Counts, by code, what a link refuses or drops. Its log is rate-limited, so that it cannot fill a disk."""

    def __init__(self, link_name: str) -> None:
        self.counts: Counter[str] = Counter()
        self._link_name = link_name
        self._log_limit = RateLimit(LOG_LINES_PER_S, LOG_LINES_AT_ONCE)

    def note(self, code: str, peer: str, reason: str) -> None:
        """Count an incident, and log it if the rate limit allows."""
        self.counts[code] += 1
        if self._log_limit.allows():
            log.warning("%s link, %s: %s: %r", self._link_name, peer, code, reason)

    def refused(self, peer: str, refusal: Refused) -> Refused:
        """Note a refusal as an incident, and return it."""
        self.note(refusal.code, peer, refusal.reason)
        return refusal


@contextmanager
def explaining_bind_errors(link_name: str, host: str, port: int) -> Iterator[None]:
    """Turn an OSError from opening a port into an InputError that names the link, the address and the cause."""
    try:
        yield
    except OSError as error:
        causes = {
            errno.EADDRINUSE: "another program has that port; is platevision already running?",
            errno.EADDRNOTAVAIL: "this machine has no such address",
        }
        cause = causes.get(error.errno or 0) or (os.strerror(error.errno) if error.errno else str(error))
        raise InputError(f"the {link_name} link cannot listen on {host} port {port}: {cause}") from error
