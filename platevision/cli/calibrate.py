"""`platevision calibrate`: from a bare camera to checked millimetres. docs/commissioning.md walks through it."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from platevision.cli.options import Encoding, Sheet, command_group
from platevision.cli.terminal import CHECK_FAILED, print_table, progress, say
from platevision.core.errors import InputError, errors_at

if TYPE_CHECKING:
    from platevision.calibration.camera import Calibration
    from platevision.calibration.check import Comparison
    from platevision.calibration.lens.model import Lens
    from platevision.calibration.readout import Readout
    from platevision.core.arrays import Array
    from platevision.reports.page import KeyFigure

app = command_group(
    "Calibrate a camera: target, then lens, then table or pick, then check.",
    "platevision calibrate table survey.csv --lens lens.yaml -o camera.yaml",
)

DEFAULT_DICTIONARY = "DICT_6X6_250"
DEFAULT_TOLERANCE_MM = 3.0
BOARD_HELP = "chessboard:9x6, counted in inner corners, or charuco:11x8, counted in squares."
SQUARE_HELP = "The side of a square in mm, as measured on the print."

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Marker = Annotated[float | None, typer.Option(help="The side of a ChArUco marker in mm. [default: 70% of a square]")]
Dictionary = Annotated[str, typer.Option(help="The ArUco dictionary of a ChArUco board.")]
LensPath = Annotated[Path | None, typer.Option("--lens", help="A lens file: ours, OpenCV's or ROS's.")]
CameraHeight = Annotated[
    float | None, typer.Option(help="The lens's height above the rollers in mm; it helps when there is no lens file.")
]


@app.command()
def target(
    output: Output,
    board: Annotated[str, typer.Option(help=BOARD_HELP)] = "charuco:11x8",
    square: Annotated[float, typer.Option(help="The side of a square in mm.")] = 60.0,
    marker: Marker = None,
    dictionary: Dictionary = DEFAULT_DICTIONARY,
) -> None:
    """Write a board to print at true size, as PDF, SVG or PNG.

    Example: platevision calibrate target --board charuco:11x8 --square 60 -o board.pdf
    """
    from platevision.calibration.lens.boards import Board
    from platevision.calibration.lens.target import write_target

    parsed = Board.parse(board, square, marker, dictionary)
    say(f"Wrote {output}. Print it at 100% on {write_target(output, parsed)}, mount it flat, and calibrate with:")
    typer.echo(parsed.options)


@app.command()
def lens(
    images: Annotated[list[Path], typer.Argument(help="15 to 30 photos of the board, or a folder of them.")],
    board: Annotated[str, typer.Option(help=BOARD_HELP)],
    square: Annotated[float, typer.Option(help=SQUARE_HELP)],
    output: Output,
    marker: Marker = None,
    dictionary: Dictionary = DEFAULT_DICTIONARY,
) -> None:
    """Find focal length and distortion from photos of a board, and write a report beside the lens file.

    Example: platevision calibrate lens photos --board charuco:11x8 --square 60 -o lens.yaml
    """
    from platevision.calibration.lens.boards import Board
    from platevision.calibration.lens.fit import fit_lens
    from platevision.calibration.lens.photos import find_boards
    from platevision.calibration.reports.drawing import report_path
    from platevision.calibration.reports.lens_report import PHOTO_HEADER, lens_figures, lens_report, photo_rows
    from platevision.files.atomic import write_file

    _require_safe_output(output)
    parsed = Board.parse(board, square, marker, dictionary)
    with progress() as report:
        photos, image_size = find_boards(images, parsed, report)
        report("Fitting the lens", 0.8)
        fit = fit_lens(photos, image_size, parsed)
        html = lens_report(fit, output.name)
    fit.lens.save(output)
    write_file(report_path(output), html)
    print_table(PHOTO_HEADER, photo_rows(fit))
    _print_summary(lens_figures(fit), fit.notes)
    say(f"Wrote {output} and {report_path(output)}.")


@app.command()
def table(
    output: Output,
    survey: Annotated[Path | None, typer.Argument(help="Points: u, v, x_mm, y_mm and optionally z_mm, name.")] = None,
    lens_path: LensPath = None,
    image: Annotated[Path | None, typer.Option(help="A frame, for the report and to notice knocks against.")] = None,
    size: Annotated[str | None, typer.Option(help="Such as 2448x2048, if there is no --lens or --image.")] = None,
    camera_height: CameraHeight = None,
    board: Annotated[str | None, typer.Option(help=f"In place of a survey, a board in --image: {BOARD_HELP}")] = None,
    square: Annotated[float | None, typer.Option(help=SQUARE_HELP)] = None,
    height: Annotated[float | None, typer.Option(min=0, help="Of the board's face above the rollers, in mm.")] = None,
    downstream: Annotated[
        Literal["up", "down", "left", "right"] | None,
        typer.Option(help="Which way is downstream in the frame. A board needs it; a survey is checked against it."),
    ] = None,
    marker: Marker = None,
    dictionary: Dictionary = DEFAULT_DICTIONARY,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Find where the camera stands, from surveyed points or from a board lying on the table.

    Example: platevision calibrate table survey.csv --lens lens.yaml --image table.png -o camera.yaml
    """
    from platevision.calibration.lens.boards import Board
    from platevision.calibration.lens.model import Lens
    from platevision.calibration.outputs import save_calibration
    from platevision.calibration.reports.table_report import table_figures
    from platevision.calibration.table.fit import fit_table
    from platevision.calibration.table.survey import read_survey, survey_of_board
    from platevision.files.images import read_image

    _require_safe_output(output, lens_path)
    known_lens = Lens.load(lens_path) if lens_path else None
    frame = read_image(image) if image else None
    if survey and board is None and height is None:
        points = read_survey(survey, encoding, sheet)
    elif not survey and board and square and downstream and height is not None and frame is not None:
        points = survey_of_board(frame, Board.parse(board, square, marker, dictionary), height, downstream, str(image))
    else:
        raise InputError("give either a survey file, or all of --image, --board, --square, --height and --downstream")
    with progress() as report:
        report("Fitting the camera", 0.1)
        fit = fit_table(points, _frame_size(size, frame, known_lens), known_lens, camera_height)
        if survey and downstream:
            fit.require_downstream(downstream)
        report("Checking it by Monte Carlo", 0.3)
        written = save_calibration(fit, output, frame, _readout(image, known_lens))
    _print_summary(table_figures(fit), [fit.pose_summary, *fit.blunders, *fit.notes])
    if not downstream:
        typer.echo("Check the arrow in the report, or give --downstream: if it points upstream, head and tail swap.")
    say(written)


@app.command()
def pick(
    image: Annotated[Path, typer.Argument(help="A frame that shows the surveyed points.")],
    points: Annotated[Path, typer.Option(help="The CSV file to keep the points in; read first if it exists.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Where Save also writes a calibration.")] = None,
    lens_path: LensPath = None,
    camera_height: CameraHeight = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 takes any free one. [default: one for each points file]"),
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Click surveyed points on a local page, and see the residuals and a millimetre grid at once.

    Example: platevision calibrate pick table.png --points survey.csv --lens lens.yaml -o camera.yaml
    """
    from platevision.calibration.lens.model import Lens
    from platevision.calibration.picker.job import PickingJob
    from platevision.calibration.picker.server import serve, usual_port
    from platevision.files.images import read_image

    if points.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"{points}: Save rewrites this file, so it must be .csv; save a workbook's sheet as CSV first")
    if output:
        _require_safe_output(output, lens_path)
    frame, known_lens = read_image(image), Lens.load(lens_path) if lens_path else None
    _frame_size(None, frame, known_lens)
    readout = _readout(image, known_lens)
    job = PickingJob(frame, image.name, points, encoding, output, known_lens, camera_height, readout)
    job.stored_points()  # a file that cannot be read is named here, before any page is opened
    say("Open this address in a browser. When you have saved, stop with Ctrl-C.")
    serve(job, usual_port(points) if port is None else port, typer.echo)


@app.command()
def check(
    sources: Annotated[list[Path], typer.Argument(help="Files of independent points, or frames of a plate.")],
    calibration: Annotated[Path, typer.Option(help="The calibration to check.")],
    tolerance: Annotated[
        float, typer.Option(min=0, help="The largest error that passes, in mm.")
    ] = DEFAULT_TOLERANCE_MM,
    width: Annotated[float | None, typer.Option(min=1, help="The plate's true width in mm.")] = None,
    length: Annotated[float | None, typer.Option(min=1, help="Its true length, if both ends are in view.")] = None,
    thickness: Annotated[float | None, typer.Option(min=0, help="Its thickness in mm.")] = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Measure independent points, or a plate of known size. Exits with 1 if anything is out of tolerance.

    Example: platevision calibrate check plate.png --calibration camera.yaml --width 2000 --thickness 20
    """
    from platevision.calibration.camera import Calibration
    from platevision.calibration.check import compare_points, independent_points
    from platevision.calibration.table.survey import read_survey
    from platevision.files.images import IMAGE_SUFFIXES
    from platevision.tables.rows import is_workbook

    camera = Calibration.load(calibration)
    results: list[Comparison] = []
    for source in sources:
        if source.suffix.lower() not in IMAGE_SUFFIXES:
            survey = read_survey(source, encoding, sheet if is_workbook(source) else None)
            independent = independent_points(camera, survey)
            if len(independent) < len(survey):
                say(f"{source}: passed over {len(survey) - len(independent)} points that the calibration was made from")
            results += compare_points(camera, independent)
        elif width is None or thickness is None:
            raise InputError(f"{source}: to check with a plate, give its --width and --thickness")
        else:
            results += _compare_plate(camera, source, thickness, width, length)
    header = ("Checked", "Known (mm)", "Measured (mm)", "Error (mm)", "Result")
    print_table(header, [each.row(tolerance) for each in results])
    failed = sum(not each.passes(tolerance) for each in results)
    typer.echo(f"\n{'FAIL' if failed else 'PASS'}: {len(results) - failed} of {len(results)} within {tolerance:g} mm")
    if failed:
        raise typer.Exit(CHECK_FAILED)


def _compare_plate(
    camera: "Calibration", path: Path, thickness_mm: float, width_mm: float, length_mm: float | None
) -> Iterator["Comparison"]:
    from platevision.calibration.check import Comparison
    from platevision.core.contours import DEFAULT_TRIM_MM
    from platevision.edge.gauge.gauge import Gauge
    from platevision.files.images import read_image

    frame = read_image(path)
    with errors_at(path, InputError):
        camera.require_readout(path)
        reading = Gauge(camera, trim_mm=min(DEFAULT_TRIM_MM, width_mm / 40)).measure(frame, thickness_mm)
    for end in reading.ends:
        yield Comparison.of_length(f"{path.name}: width at the {end.end}", width_mm, end.width_mm)
    if not reading.ends:
        why = "; ".join(refusal.reason for refusal in reading.refusals) or "no bright plate's end is in view"
        yield Comparison(f"{path.name}: width", f"{width_mm:.1f}", why, math.nan)
    if length_mm is not None and sorted(end.end for end in reading.ends) != ["head", "tail"]:
        yield Comparison(f"{path.name}: length", f"{length_mm:.1f}", "needs both ends of one plate", math.nan)
    elif length_mm is not None:
        between_mm = math.dist(*(end.shear_point_mm for end in reading.ends))
        beyond_mm = sum(float(end.contour_mm[len(end.contour_mm) // 2]) for end in reading.ends)
        yield Comparison.of_length(f"{path.name}: length along the middle", length_mm, between_mm + beyond_mm)


def _frame_size(stated: str | None, frame: "Array | None", known_lens: "Lens | None") -> tuple[int, int]:
    sizes = {"--lens": known_lens.image_size} if known_lens else {}
    if frame is not None:
        sizes["the image"] = frame.shape[1], frame.shape[0]
    if stated:
        if not (match := re.fullmatch(r"([1-9]\d{1,4})[xX]([1-9]\d{1,4})", stated)):
            raise InputError(f"--size {stated}: expected the frame's width and height, such as 2448x2048")
        sizes["--size"] = int(match[1]), int(match[2])
    if not sizes:
        raise InputError("without --lens, the frame's size is needed: give --image FRAME or --size 2448x2048")
    if len(set(sizes.values())) > 1:
        listed = ", but ".join(f"{name} is {width}x{height}" for name, (width, height) in sizes.items())
        raise InputError(f"the image sizes differ: {listed}; use one camera setting throughout")
    return sizes.popitem()[1]


def _readout(image: Path | None, known_lens: "Lens | None") -> "Readout":
    from platevision.calibration.readout import readout_of_picture, shared_readout

    of_lens = known_lens.metadata.get("readout", {}) if known_lens else {}
    return shared_readout({"the lens file": of_lens, str(image): readout_of_picture(image) if image else {}})


def _require_safe_output(output: Path, lens_path: Path | None = None) -> None:
    """A slip after -o must not cost a photo, a survey or the lens file."""
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{output}: give the output a name that ends in .yaml")
    if lens_path and output.resolve() == lens_path.resolve():
        raise InputError(f"{output}: is the lens file; write the calibration to another")


def _print_summary(figures: Iterable["KeyFigure"], remarks: Iterable[str]) -> None:
    for line in [*(f"{label}: {value} ({remark})" for label, value, remark in figures), *remarks]:
        typer.echo(line)
