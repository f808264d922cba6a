"""What the charts of both reports share."""

from pathlib import Path
from typing import Any

from platevision.core.arrays import Array

MAX_LABELS = 60  # more would hide the picture


def report_path(output: Path) -> Path:
    """Where a file's report goes: camera.report.html beside camera.yaml."""
    return output.with_suffix(".report.html")


def frame_axes(axes: Any, image_size: tuple[int, int], title: str = "") -> None:
    """Set `axes` up as the camera's frame, with v running down."""
    width, height = image_size
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal", title=title, xlabel="u (px)", ylabel="v (px)")
    axes.spines[:].set_visible(True)
    axes.grid(False)


def plot_residuals(axes: Any, residuals: Array, unit: str, labels: tuple[str, str]) -> None:
    """Draw residuals (n, 2) as a scatter plot centred on zero. `labels` names their two axes."""
    reach = 1.15 * max(float(abs(residuals).max()), 0.01)
    axes.plot(*residuals.T, ".", markersize=7 if len(residuals) < MAX_LABELS else 3, alpha=0.7)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", title="Residuals")
    axes.set(xlabel=f"{labels[0]} ({unit})", ylabel=f"{labels[1]} ({unit})")
