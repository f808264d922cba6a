"""`platevision measure`: the gauge on images, folders and video."""

from pathlib import Path
from typing import Annotated

import typer

from platevision.cli.options import Region, Trim
from platevision.cli.terminal import BAD_INPUT, CHECK_FAILED, progress, say
from platevision.core.errors import InputError


def measure(
    sources: Annotated[list[Path], typer.Argument(help="Images, folders of images, or videos.")],
    calibration: Annotated[
        Path | None, typer.Option(help="The camera's calibration. Without it, plates are only outlined.")
    ] = None,
    thickness: Annotated[float | None, typer.Option(metavar="MM", help="The plate's hot thickness.")] = None,
    trim: Trim = 25.0,
    region: Region = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each frame.")] = False,
    overlay: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each frame with its outline, and each end from above.")
    ] = None,
) -> None:
    """Measure plate ends in images, folders and video: width, contour and crop area.

    An end that cannot be trusted is refused, with the reason. Exits 1 if some files could not be used.

    Example: platevision measure trial/frames --calibration trial/camera.yaml --thickness 60 --overlay pictures
    """
    from platevision.calibration.camera import Calibration
    from platevision.cli.measure_output import Overlays, json_line, table_header, table_lines
    from platevision.edge.gauge.gauge import Gauge, outline_only
    from platevision.files.footage import files_in, read_frames

    if calibration and thickness is None:
        raise InputError("give --thickness: the top of a plate is nearer to the camera, so it looks larger")
    gauge = Gauge(Calibration.load(calibration), trim, region) if calibration else None
    thickness_mm = thickness or 0.0
    if gauge:
        gauge.require_thickness(thickness_mm)
    else:
        say("No --calibration, so plates are only outlined" + ("." if overlay else "; see them with --overlay DIR."))
    files = files_in(sources)
    overlays = Overlays(overlay, gauge, thickness_mm) if overlay else None
    name_width, positions = max(len(str(file)) for file in files) + 5, {file: at for at, file in enumerate(files)}

    measured = failed = 0
    with progress(streaming=True) as report:
        for frame in read_frames(files):
            if isinstance(frame, InputError):
                failed += 1
                say(f"error: {frame}")
                continue
            try:
                if gauge and frame.number is None:
                    gauge.calibration.require_readout(frame.path)
                reading = gauge.measure(frame.image, thickness_mm) if gauge else outline_only(frame.image, region)
            except InputError as error:
                failed += 1
                say(f"error: {frame.name}: {error}")
                continue
            if gauge and not as_json and not measured:
                typer.echo(table_header(name_width))
            measured += 1
            typer.echo(json_line(frame, reading) if as_json else table_lines(frame, reading, name_width, bool(gauge)))
            if overlays:
                overlays.save(frame, reading)
            report("Measuring", (positions[frame.path] + 1) / len(files))
    if failed:
        raise typer.Exit(CHECK_FAILED if measured else BAD_INPUT)
