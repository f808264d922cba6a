"""What is done with each of a camera's frames: check its size, measure it, and check that the camera has not moved."""

import math
from dataclasses import replace
from typing import Any

from platevision.calibration.knock.detector import KnockMonitor, Mounting
from platevision.calibration.readout import Readout
from platevision.core.contours import LEAST_LENGTH_MM
from platevision.core.errors import InputError
from platevision.edge.capture.messages import CameraStatus, LiveSettings, StartMessage
from platevision.edge.capture.sources.deliveries import Frame
from platevision.edge.capture.stored_readout import calibrated_readout, store_readout
from platevision.edge.gauge.fusion import Sighting
from platevision.edge.gauge.gauge import THICKEST_MM, Gauge
from platevision.edge.gauge.readings import Reading
from platevision.edge.scan.following import Passed, PlateFollower
from platevision.edge.scan.passages import Passage

CHECK_MOUNTING_EVERY_S = 1.0


class Inspector:
    """Runs the gauge and the knock detector on one camera's frames, and keeps that camera's status."""

    def __init__(self, start: StartMessage) -> None:
        config = start.config
        self.status: CameraStatus = start.status
        self._calibration = start.calibration
        self._follower = PlateFollower(Gauge(self._calibration, start.trim_mm, config.region_px))
        background_path = start.state_folder / f"{self.status.camera}.background.npz"
        self._monitor = KnockMonitor(self._calibration, config.calibration, background_path)
        self._readout_path = start.state_folder / f"{self.status.camera}.readout.yaml"
        self.calibrated = calibrated_readout(self._calibration, self._readout_path)
        self.readout: Readout = {}  # the open camera's
        self._is_trial = start.is_trial
        self._latest: tuple[Frame, Reading] | None = None
        self._checked_s = -math.inf
        self._distrusted_s, self._distrust_reason = -math.inf, ""

    def measure(self, frame: Frame, settings: LiveSettings, follow: bool = True) -> tuple[Reading, list[Passed]]:
        """Measure a frame. Returns what it shows, and the ends that have just left the view.

        Without `follow`, the frame has no part in any end's measurement.
        """
        try:
            self._calibration.require_size(frame.pixels)
        except InputError as error:
            refused = self.status.refused_frames + 1
            self.update(state="wrong_size", problem=str(error), refused_frames=refused, plate_in_view=False)
            return Reading(), self.finish()
        thickness_mm = self._clamp_thickness(settings.thickness_mm)
        if follow:
            reading, passed = self._follower.add(frame.pixels, frame.time_s, thickness_mm)
        else:
            reading, passed = self._follower.gauge.measure(frame.pixels, thickness_mm), []
        # No end is reported before the background has been checked since it was seen.
        if passed or frame.time_s - self._checked_s >= CHECK_MOUNTING_EVERY_S:
            self._check_mounting(frame, reading)
        self._note_measured(frame, reading)
        return reading, passed

    def finish(self) -> list[Passed]:
        """Stop following the ends that are still in view, and return them."""
        passed = self._follower.flush()
        if passed and self._latest:
            self._check_mounting(*self._latest)
        return passed

    def distrust(self, sighting: Sighting) -> str:
        """Why this end must not be used, if the mounting was suspect or knocked since it came into view; else ""."""
        return self._distrust_reason if self._distrusted_s >= sighting.first_seen_s else ""

    def trusted_part(self, passed: Passed) -> Passed:
        """Without its passage, if the mounting was suspect or knocked at any time while that plate went by."""
        if passed.passage and self._distrusted_s >= passed.passage.first_seen_s:
            return passed._replace(passage=Passage(problem=self._distrust_reason))
        return passed

    def update(self, **changes: Any) -> None:
        """Replace fields of `status`."""
        self.status = replace(self.status, **changes)

    def _clamp_thickness(self, thickness_mm: float) -> float:
        """A thickness that the gauge accepts, so that one bad message from the mill cannot stop the camera."""
        if (level_mm := self._calibration.only_level_mm) is not None:
            thickness_mm = level_mm
        else:
            thickness_mm = min(thickness_mm, float(self._calibration.position_mm[2]) / 4, THICKEST_MM)
        return thickness_mm if thickness_mm >= LEAST_LENGTH_MM else 0.0

    def _check_mounting(self, frame: Frame, reading: Reading) -> None:
        self._checked_s = frame.time_s
        mounting = self._monitor.check(frame.pixels, reading.outlines_px, frame.time_s)
        if not mounting.trusted:
            self._distrusted_s, self._distrust_reason = frame.time_s, mounting.reason
        self.update(mounting=mounting, storage_problem=self._monitor.storage_problem or self._store_readout(mounting))

    def _store_readout(self, mounting: Mounting) -> str:
        """Keep the first readout that the background confirms, if there is one. Returns why that failed, or nothing."""
        is_confirmed = mounting.state == "steady" or not self._monitor.has_background
        if self.readout and is_confirmed and not (self.calibrated.readout or self._is_trial):
            try:
                store_readout(self.readout, self._calibration, self._readout_path)
            except (OSError, InputError) as error:
                return f"the camera's readout could not be stored: {error}"
            self.calibrated = self.calibrated._replace(readout=self.readout)
        return ""

    def _note_measured(self, frame: Frame, reading: Reading) -> None:
        mounting = self.status.mounting
        assert mounting  # the first frame is always checked
        if not mounting.trusted:
            self._distrusted_s = frame.time_s  # the distrust lasts until the next check
        self._latest = frame, reading
        knocked = mounting.state == "knocked"
        self.update(
            state="knocked" if knocked else "running",
            problem=mounting.reason if knocked else "",
            frames=self.status.frames + 1,
            last_frame_s=frame.time_s,
            plate_in_view=bool(reading.outlines_px),
        )
