"""What every command that draws shares: the File option."""

from pathlib import PureWindowsPath

from regdsl.errors import Error, Span, listed
from regdsl.report.document import write_image
from regdsl.report.items import Figure, Paragraph
from regdsl.runtime.options import FLAG, PATH, Kind, Option
from regdsl.runtime.paths import output_path
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session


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
