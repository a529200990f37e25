"""What every command that draws shares: the File option, and a histogram's bars."""

import math
from collections.abc import Sequence
from pathlib import PureWindowsPath

import numpy as np

from regdsl.arrays import Vector
from regdsl.errors import Error, Span, listed
from regdsl.report.document import write_image
from regdsl.report.figures import Bars
from regdsl.report.items import Figure, Paragraph
from regdsl.runtime.options import FLAG, PATH, Kind, Option
from regdsl.runtime.paths import output_path
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session

_MOST_BARS = 60  # unless the user asks for more


def path_ending(*suffixes: str) -> Kind:
    """A path whose suffix is checked before the script runs."""

    def read(text: str) -> str:
        assert PATH.read is not None
        path: str = PATH.read(text)
        if PureWindowsPath(path).suffix.lower() not in suffixes:
            hint = f"end it with {listed(suffixes, 'or')}"
            raise Error(f"{path} is not a kind of file that this command writes", hint, Span(text, 0, len(text)))
        return path

    return PATH._replace(read=read)


REPLACE = Option("Replace", FLAG, "Let File overwrite a file that was imported.")
FIGURE_OPTIONS = (Option("File", path_ending(".png", ".svg", ".pdf"), "Also save the figure: .png, .svg or .pdf."),)


def show_figure(session: Session, given: Statement, figure: Figure) -> None:
    """Show a figure, and write it if File is given. Under For[g], the value of g joins the file's name."""
    session.show(figure)
    if "File" in given:
        written = given["File"]
        if session.subgroup is not None:
            stem, _, suffix = written.rpartition(".")
            written = f"{stem}-{_in_file_name(session.subgroup.replace(' = ', '-', 1))}.{suffix}"
        path = output_path(session, written)
        write_image(figure, path)
        session.show(Paragraph(f"Saved the figure as {path.name}."))


def _in_file_name(text: str) -> str:
    """Different texts stay different."""
    return "".join(c if c.isalnum() or c in "-_. " else f"%{ord(c):02X}" for c in text)


def histogram_bars(values: Vector, edges: Sequence[float] | Vector | None = None) -> Bars:
    """A bar counts the values from its left edge up to its right one, which only the last bar includes."""
    edges = round_edges(values) if edges is None else np.asarray(edges)
    return Bars(edges, np.histogram(values, edges)[0].astype(float))


def round_edges(values: Vector) -> Vector:
    """Edges at round numbers, about as many as the larger of Sturges's and Freedman and Diaconis's rules give."""
    low, high = float(values.min()), float(values.max())
    if high - low <= max(1e-12 * abs(high), 1e-280):
        half = max(abs(high) / 1000, 0.5)
        return np.array([low - half, high + half])
    some = values[:: len(values) // 50_000 + 1]
    first, third = np.quantile(some, [0.25, 0.75])
    width = min((high - low) / (math.log2(len(values)) + 1), 2 * (third - first) / len(values) ** (1 / 3) or math.inf)
    width = max(width, (high - low) / _MOST_BARS)
    whole = not (some % 1).any() and not (values % 1).any()
    if whole and (width < 1.5 or high - low <= 20):  # a bar for each value
        return np.arange(low - 0.5, high + 1)
    power = math.floor(math.log10(width))
    step = min((1, 2, 5, 10), key=lambda size: abs(math.log(size * 10.0**power / width)))
    counts = np.arange(math.floor(low / (step * 10.0**power)) - 1, math.ceil(high / (step * 10.0**power)) + 2) * step
    edges = counts * 10.0**power if power >= 0 else counts / 10.0**-power  # so that 0.3 is the 0.3 of the data
    return edges[np.searchsorted(edges, low, "right") - 1 : np.searchsorted(edges, high, "right") + 1]
