"""A finished drawing, which can be saved as a file or put in a page."""

import functools
import html
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import graphviz
from matplotlib.figure import Figure

from kbench.host import paths
from kbench.report.terminal import show
from kbench.report.wording import captions
from kbench.results.rows import Row

_PNG_DPI = 150
_LOGARITHMIC = "log scale"
# A date or a version would make the same run give another file.
_METADATA = {
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "png": {"Software": None},
    "pdf": dict.fromkeys(("CreationDate", "Creator", "Producer")),
}
FORMS = tuple(_METADATA)
# How kbench knows a file as its own: by its columns, by its caption, or by having a title and no
# program's name.
_SIGNATURES = {
    ".csv": re.compile(rb"kernel,engine,scenario,family,table,routes,(?!params,)"),
    ".svg": re.compile(rb"(?s).*\bEngine:"),
    ".png": re.compile(rb"(?s)\x89PNG(?!.*XtSoftware\0).*XtTitle\0"),
    ".pdf": re.compile(rb"(?s)%PDF(?!.*/Producer).*/Title"),
}


def tooltip_id(number: int) -> str:
    return f"tooltip-{number}"


@dataclass(frozen=True)
class Drawing(ABC):
    name: str
    title: str
    rows: list[Row]  # what it shows

    @property
    @abstractmethod
    def caption(self) -> str: ...

    @abstractmethod
    def render(self, form: str) -> bytes:
        """Return the picture in one of FORMS, with its title and caption."""

    @abstractmethod
    def _bare_svg(self) -> bytes: ...

    @functools.cached_property
    def csv(self) -> str:
        return show.csv_with_params(self.rows)

    def require_own(self, file: Path) -> None:
        """Raise if writing this file would replace one that kbench did not make."""
        paths.require_own(file, _SIGNATURES[file.suffix].match)

    def inline(self) -> str:
        """Return an svg element with no title or caption. Call it last, since it hides them."""
        svg = self._bare_svg().decode()
        return svg[svg.index("<svg") :]


@dataclass(frozen=True)
class Graph(Drawing):
    """A matplotlib drawing. `figure` is from `style.canvas`, and its label is the caption."""

    figure: Figure
    tooltips: Sequence[str] = ()  # an artist shows the Nth if its gid is `tooltip_id(N)`

    def _name_log_scales(self) -> None:
        for axis in (axis for axes in self.figure.axes for axis in (axes.xaxis, axes.yaxis)):
            label = axis.get_label_text()
            if axis.get_scale() != "linear" and label and not label.endswith(_LOGARITHMIC):
                # A label of several lines belongs to a low panel, and must not grow longer.
                axis.set_label_text(label + (",\n" if "\n" in label else ", ") + _LOGARITHMIC)

    @property
    def caption(self) -> str:
        return str(self.figure.get_label())

    def _saved(self, form: str, bounds: str | None) -> bytes:
        self._name_log_scales()
        buffer = io.BytesIO()
        metadata = _METADATA[form] | {"Title": self.title}
        metadata["Subject" if form == "pdf" else "Description"] = self.caption
        if form == "svg":  # by which a kept graph is known to be of today's data
            metadata["Identifier"] = paths.digest(self.csv)
        self.figure.savefig(
            buffer, format=form, dpi=_PNG_DPI, metadata=metadata, bbox_inches=bounds
        )
        self.figure.set_layout_engine(None)  # a further form keeps this layout, at half the cost
        if form != "svg":
            return buffer.getvalue()
        return re.sub(rb'<g id="tooltip-(\d+)">', self._titled, buffer.getvalue())

    def _titled(self, group: re.Match[bytes]) -> bytes:
        text = html.escape(captions.printable(self.tooltips[int(group[1])]))
        return f"<g><title>{text}</title>".encode(errors="replace")

    def render(self, form: str) -> bytes:
        return self._saved(form, None)

    def _bare_svg(self) -> bytes:
        for text in self.figure.texts:
            text.set_visible(False)
        return self._saved("svg", "tight")


@dataclass(frozen=True)
class Diagram(Drawing):
    dot: graphviz.Digraph
    caption_lines: list[str]

    @property
    def caption(self) -> str:
        return " ".join(self.caption_lines)

    def require_own(self, file: Path) -> None:
        """Recognise a picture by the CSV beside it, since Graphviz stores no title."""
        data = file.with_suffix(".csv")
        if file.suffix not in (".png", ".pdf") or not data.exists():
            super().require_own(file)
        else:
            super().require_own(data)
            paths.require_own(file, re.compile(rb"\x89PNG|%PDF").match)

    def render(self, form: str) -> bytes:
        # Graphviz reads backslashes, <...> and entities in a label; \l ends a line.
        lines = (
            graphviz.escape(t.replace("&", "&amp;")) for t in (self.title, *self.caption_lines)
        )
        dot = self.dot.copy()
        dot.attr(label="\\l".join(["", *lines, ""]), labeljust="l", fontsize="9")
        return bytes(dot.pipe(format=form))

    def _bare_svg(self) -> bytes:
        return bytes(self.dot.pipe(format="svg"))
