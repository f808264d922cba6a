"""`platevision scan`: the whole plate, from a video or a folder of frames."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from platevision.cli.options import Region, Trim
from platevision.cli.terminal import BAD_INPUT, CHECK_FAILED, progress, say
from platevision.core.errors import InputError

if TYPE_CHECKING:
    from platevision.files.footage import FileFrame

TIMES_FILE = "times.csv"
MOST_FAILURES = 5  # more than there are good frames: then all the rest will fail for the same cause


def scan(
    source: Annotated[Path, typer.Argument(help="A video, or a folder with one image for each frame.")],
    calibration: Annotated[Path, typer.Option(help="The camera's calibration.")],
    thickness: Annotated[float, typer.Option(metavar="MM", help="The plate's hot thickness.")],
    trim: Trim = 25.0,
    ordered_width: Annotated[float | None, typer.Option(metavar="MM", help="The cold width that was ordered.")] = None,
    ordered_length: Annotated[
        list[float] | None,
        typer.Option(metavar="MM", help="A cold length that was ordered. Repeat it for each plate, from the head on."),
    ] = None,
    shrinkage: Annotated[
        float, typer.Option(metavar="PERCENT", help="By how much the plate shrinks as it cools.")
    ] = 1.2,
    fps: Annotated[
        float, typer.Option(min=0.1, max=1000, help=f"Frames a second, for a folder that has no {TIMES_FILE}.")
    ] = 20.0,
    region: Region = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each plate.")] = False,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Save the plate with its outline, cuts and charts.")
    ] = None,
) -> None:
    """Measure a whole plate as it passes the camera: length, widths, camber, yield and where to cut.

    An outline that cannot be trusted is refused, with the reason. Exits 1 if some frames could not be used.

    Example: platevision scan trial/passage --calibration trial/camera.yaml --thickness 60 --picture plate.png
    """
    from platevision.calibration.camera import Calibration
    from platevision.cli.scan_output import json_line, text_lines
    from platevision.core.cuts import require_order
    from platevision.edge.scan.plate_scan import PlateScan

    if (ordered_width is None) != (not ordered_length):
        raise InputError("give both --ordered-width and --ordered-length, or neither")
    if ordered_width is not None and ordered_length:
        require_order(ordered_width, ordered_length)
    if picture and picture.suffix.lower() != ".png":
        raise InputError(f"{picture}: give the picture a name that ends in .png")
    camera = Calibration.load(calibration)
    scanner, used, failed = PlateScan(camera, thickness, trim, region, shrinkage), 0, 0
    for frame, time_s in _timed_frames(source, fps):
        try:
            if isinstance(frame, InputError):
                raise frame
            if frame.number is None:
                camera.require_readout(frame.path)
            scanner.add(frame.image, time_s)
            used += 1
        except InputError as error:
            say(f"error: {error}" if isinstance(frame, InputError) else f"error: {frame.name}: {error}")
            if (failed := failed + 1) > MOST_FAILURES + used:
                raise typer.Exit(BAD_INPUT) from None
    if not used:
        raise typer.Exit(BAD_INPUT)
    for number, plate in enumerate(plates := scanner.finish_all() or [scanner.finish()], start=1):
        cuts = plate.cuts(ordered_width, ordered_length) if ordered_width and ordered_length else None
        name = f"{source}" if len(plates) == 1 else f"{source}, plate {number}"
        typer.echo(json_line(source, number, plate, cuts) if as_json else text_lines(name, plate, cuts))
        if picture and plate.hot:
            from platevision.cli.scan_picture import save_picture  # slow to import

            path = picture if number == 1 else picture.with_stem(f"{picture.stem}.{number}")
            save_picture(path, name, plate, cuts)
            say(f"Wrote {path}.")
    if failed:
        raise typer.Exit(CHECK_FAILED)


def _timed_frames(source: Path, fps: float) -> Iterator[tuple["FileFrame | InputError", float]]:
    """Each frame with its time: by the video's own clock, by the folder's table of times, or else by `fps`."""
    from platevision.files.footage import files_in, read_frames

    files = files_in([source])
    times_s = _listed_times_s(source / TIMES_FILE, files) if (source / TIMES_FILE).is_file() else {}
    files.sort(key=lambda file: times_s.get(file, 0.0))
    with progress() as report:
        for count, frame in enumerate(read_frames(files)):
            own_s = None if isinstance(frame, InputError) else times_s.get(frame.path, frame.time_s)
            yield frame, count / fps if own_s is None else own_s
            report("Following the plate", min(count + 1, len(files) - 1) / len(files))


def _listed_times_s(path: Path, files: list[Path]) -> dict[Path, float]:
    from platevision.tables.reading import read_table

    table = read_table(path, "utf-8", ("frame", "time_s"))
    by_name = dict(zip(table.text("frame"), table.numbers(["time_s"])[:, 0].tolist(), strict=True))
    if missing := [file.name for file in files if file.name not in by_name]:
        raise InputError(f"{path}: has no row for {missing[0]}")
    return {file: by_name[file.name] for file in files}
