"""An HTML report, built block by block."""

import base64
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

BLUE, ORANGE, GREEN, GREY = "#1f5f99", "#d9730d", "#3a8a5c", "#7b848d"
PAGE_WIDTH_IN = 9.6
CHART_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, GREY, '#8a5fb0', '#b8434e']})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "grid.color": "#e8ebee",
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a user's column name may hold dollar signs
    "svg.fonttype": "none",  # the browser draws the text, so any script that its fonts cover can be read
    "svg.hashsalt": "platevision",  # the same chart gives the same file
}
MAX_VECTOR_POINTS = 1000  # a larger cloud is smaller, and quicker to show, as pixels
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # one of these would blank the whole chart


class KeyFigure(NamedTuple):
    """A headline number, already formatted, with its label and a remark."""

    label: str
    value: str
    remark: str = ""


class Page:
    """A report as one HTML file with its pictures embedded. Methods append blocks, and all text is escaped."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title, self._subtitle = title, subtitle
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self._add("heading", text=text)

    def paragraph(self, text: str) -> None:
        self._add("paragraph", text=text)

    def warning(self, text: str) -> None:
        """Add a paragraph that stands out as a warning."""
        self._add("warning", text=text)

    def bullets(self, items: Iterable[str]) -> None:
        self._add("bullets", lines=list(items))

    def key_figures(self, *figures: KeyFigure) -> None:
        """Add headline numbers, side by side."""
        self._add("key_figures", figures=figures)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], highlight: int | None = None) -> None:
        """Add a table of formatted cells. Numeric columns are right-aligned, and row number `highlight` is bold."""
        cells = [[str(cell) for cell in row] for row in rows]
        numeric = [all(_is_figure(row[column]) for row in cells) for column in range(len(header))]
        self._add("table", header=header, rows=cells, numeric=numeric, highlight=highlight)

    @contextmanager
    def chart(self, caption: str, columns: int = 1, rows: int = 1, height_in: float = 3.2) -> Iterator[list[Any]]:
        """Yield a flat list of matplotlib axes to draw on. The figure joins the page when the block ends."""
        import matplotlib
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogFormatter

        with matplotlib.rc_context(CHART_STYLE):
            figure = Figure(figsize=(PAGE_WIDTH_IN, height_in), layout="constrained")
            yield list(figure.subplots(rows, columns, squeeze=False).flat)
            for axis in (each for plot in figure.axes for each in (plot.xaxis, plot.yaxis)):
                # The usual one for a logarithmic axis writes mathtext, which is switched off.
                if isinstance(axis.get_major_formatter(), LogFormatter):
                    axis.set_major_formatter(LogFormatter())
                if isinstance(axis.get_minor_formatter(), LogFormatter):
                    axis.set_minor_formatter(LogFormatter())
            picture = base64.b64encode(_svg(figure).encode()).decode()
        self._add("image", source=f"data:image/svg+xml;base64,{picture}", caption=caption)

    def html(self) -> str:
        """Render the whole document."""
        source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
        return template.render(title=self._title, subtitle=self._subtitle, blocks=self._blocks)

    def _add(self, kind: str, **content: object) -> None:
        self._blocks.append({"kind": kind, **content})


def _svg(figure: Any) -> str:
    """Render a matplotlib figure as SVG in which text stays text."""
    for plot in figure.axes:
        for line in plot.lines:
            line.set_rasterized(len(line.get_xydata()) > MAX_VECTOR_POINTS)
        for collection in plot.collections:
            collection.set_rasterized(len(collection.get_offsets()) > MAX_VECTOR_POINTS)
    picture = io.StringIO()
    with warnings.catch_warnings():
        # matplotlib's own font only measures the text, and a letter that it lacks is given the room of a wide one.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        # Left to savefig, the layout would cost a whole rehearsal of the drawing.
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(picture, format="svg", dpi=140, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return _NOT_IN_XML.sub(" ", picture.getvalue())


def _is_figure(cell: str) -> bool:
    """Whether a cell may stand in a column of numbers. An empty one or a dash may."""
    return cell.lstrip("+-±<> ")[:1] in "0123456789"
