"""A clock that never steps, and that runs on through restarts."""

import time
from pathlib import Path

from platevision.edge.control.records import Moment
from platevision.edge.history.reading import read_fact
from platevision.edge.history.store import History
from platevision.edge.service.config import MAX_LIFETIME_S

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# No trustworthy clock tells how long a reboot took. Assume long enough for all settings and windows to have run out.
REBOOT_GAP_S = MAX_LIFETIME_S


class SteadyClock:
    """time.monotonic() is shared by all processes until the machine reboots. An offset carries it over that."""

    def __init__(self, history: History) -> None:
        boot_id, latest_s = BOOT_ID.read_text().strip(), history.latest_steady_s()
        self._offset_s = float(read_fact(history.connection, "clock_offset_s") or 0)
        if read_fact(history.connection, "boot_id") != boot_id or self.now().steady_s < latest_s:
            self._offset_s = round(latest_s + REBOOT_GAP_S - time.monotonic()) + 1
            history.save_facts(boot_id=boot_id, clock_offset_s=self._offset_s)

    def now(self) -> Moment:
        return Moment(time.monotonic() + self._offset_s, time.time())

    def at(self, monotonic_s: float) -> Moment:
        return Moment(monotonic_s + self._offset_s, time.time() - (time.monotonic() - monotonic_s))
