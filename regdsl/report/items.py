"""What a command can show. Items hold data; the renderers decide how it looks."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from regdsl.report.figures import Panel

Cell: TypeAlias = str | int | float | None  # None is an empty cell and NaN a missing value
# An estimate is 0.72** or (0.31).
Style: TypeAlias = Literal["text", "number", "statistic", "correlation", "p", "stars", "estimate"]


class Echo(NamedTuple):
    """The command that the next items come from. Documents show it; the terminal does not."""

    text: str
    listing: str = ""  # the command with the comments and rows of data around it in the script

    @property
    def written(self) -> str:
        return self.listing or self.text


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    text: str


class Note(NamedTuple):
    """Something that was decided or left out, which the reader should know."""

    text: str


class Verbatim(NamedTuple):
    """Text that keeps its own lines and spacing."""

    text: str


class Facts(NamedTuple):
    """Labelled values, such as a model's summary statistics."""

    pairs: Sequence[tuple[str, Cell]]


class Glossary(NamedTuple):
    """Terms, each with a description that wraps beside it."""

    entries: Sequence[tuple[str, str]]
    title: str = ""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    styles: Sequence[Style] = ()  # by column; by default the first is text and the others are numbers
    footer: str = ""
    breaks: Sequence[int] = ()  # the rows that have a rule above them


class Figure(NamedTuple):
    panels: Sequence["Panel"]  # row by row
    title: str = ""
    columns: int = 1
    matrix: bool = False  # a scatter matrix, whose axes are labelled only along its outer edges

    @property
    def description(self) -> str:
        """For a reader who cannot see it."""
        labels = (axis.label for panel in self.panels for axis in (panel.y, panel.x))
        return self.title or f"Plot of {', '.join(dict.fromkeys(filter(None, labels))) or 'the results'}"


Item: TypeAlias = Echo | Heading | Paragraph | Note | Verbatim | Facts | Glossary | Table | Figure
Later: TypeAlias = Callable[[], Iterable[Item]]  # items that are worked out only if somebody reads them
