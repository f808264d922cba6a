"""A clock that never goes back, and that runs on through restarts, suspends and reboots."""

import time
from pathlib import Path

from platevision.core.records.setups import Moment
from platevision.edge.history.reading import find_pieces, read_fact
from platevision.edge.history.store import History

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# A computer whose clock stopped with it cannot tell three days from three minutes. After this long, all settings have
# expired and the model expects the mill to have changed, but a piece that is still on the line keeps its id.
LEAST_REBOOT_S = 8 * 3600.0
LEAST_SUSPEND_S = 1.0


class SteadyClock:
    """The time since the boot, which all processes share, plus a stored offset that carries it over reboots."""

    def __init__(self, history: History) -> None:
        boot_id, latest_s = BOOT_ID.read_text().strip(), history.latest_steady_s()
        self._suspended_s = 0.0
        self._offset_s = float(read_fact(history.connection, "clock_offset_s") or 0)
        now = self.now()
        if read_fact(history.connection, "boot_id") != boot_id or now.steady_s < latest_s:
            newest = find_pieces(history.connection, "TRUE ORDER BY id DESC LIMIT 1")
            by_time_of_day_s = [record.created_s + now.wall_s - record.created_at for record in newest]
            self._offset_s += round(max([latest_s + LEAST_REBOOT_S, *by_time_of_day_s]) - now.steady_s) + 1
            history.save_facts(boot_id=boot_id, clock_offset_s=self._offset_s)

    @property
    def suspended_s(self) -> float:
        """How long the computer has slept since its boot, which time.monotonic() leaves out."""
        suspended_s = time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()
        if suspended_s > self._suspended_s + LEAST_SUSPEND_S:  # less is the delay between the two readings
            self._suspended_s = suspended_s
        return self._suspended_s

    def now(self) -> Moment:
        return self.at(time.monotonic())

    def at(self, monotonic_s: float) -> Moment:
        """The moment at which time.monotonic() showed this."""
        return Moment(monotonic_s + self.suspended_s + self._offset_s, time.time() - (time.monotonic() - monotonic_s))
