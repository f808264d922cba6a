"""Writes a table calibration with its report and its background."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from platevision.calibration.knock.background import Background, background_path
from platevision.calibration.readout import Readout, with_readout
from platevision.calibration.reports.drawing import report_path
from platevision.calibration.reports.table_report import table_report
from platevision.calibration.stale_pixels import require_fresh_pixels, with_inherited_view
from platevision.calibration.table.result import TableFit
from platevision.core.arrays import Array
from platevision.files.atomic import write_file

REPORT_SEED = 0  # the same survey gives the same report


def save_calibration(fit: TableFit, output: Path, frame: Array | None, readout: Readout) -> str:
    """Write the calibration, its report and, if `frame` has landmarks, its background. Returns a message for users."""
    if frame is not None:
        require_fresh_pixels(fit.survey, frame, output)
    write_file(report_path(output), table_report(fit, output.name, frame, np.random.default_rng(REPORT_SEED)))
    calibration = with_inherited_view(fit.calibration, fit.survey, output)
    background = None if frame is None else Background.from_frame(frame, calibration.view_fingerprint)
    if background is not None:
        background.save(background_path(output))
    # Last, so that any error means that the calibration was not written.
    replace(calibration, metadata=with_readout(calibration.metadata, readout)).save(output)
    if background is None and "same_view_as" in calibration.metadata["inputs"]:
        return (
            f"Wrote {output} and {report_path(output)}. Its pixels are those of the calibration that it replaces, so "
            "the service keeps that one's background. After a knock, click them again on a new frame."
        )
    if background is None:
        return f"Wrote {output} and {report_path(output)}. The service will learn the background when it first starts."
    return f"Wrote {output}, {report_path(output)} and {background_path(output)}."
