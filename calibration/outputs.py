"""Writes a table calibration with its report and its background."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from platevision.calibration.knock.background import Background, background_path
from platevision.calibration.readout import Readout, with_readout
from platevision.calibration.reports.drawing import report_path
from platevision.calibration.reports.table_report import table_report
from platevision.calibration.table.result import TableFit
from platevision.core.arrays import Array
from platevision.files.atomic import write_file

REPORT_SEED = 0  # the same survey gives the same report


def save_calibration(fit: TableFit, output: Path, frame: Array | None, readout: Readout) -> str:
    """Write the calibration, its report and, if `frame` has landmarks, its background. Returns a message for users."""
    report = table_report(fit, output.name, frame, np.random.default_rng(REPORT_SEED))
    background = None if frame is None else Background.from_frame(frame, fit.calibration.fingerprint)
    replace(fit.calibration, metadata=with_readout(fit.calibration.metadata, readout)).save(output)
    write_file(report_path(output), report)
    if background is None:
        return f"Wrote {output} and {report_path(output)}. The service will learn the background when it first starts."
    background.save(background_path(output))
    return f"Wrote {output}, {report_path(output)} and {background_path(output)}."
