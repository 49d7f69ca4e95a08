"""Colours, fonts and the size of a graph: kbench's two styles, or any of matplotlib's."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
from matplotlib import colors, rcParams

from kbench.errors import InputError, unknown
from kbench.host import paths

# From Okabe and Ito's palette. A test holds them apart for colour-blind readers.
_ON_LIGHT = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7"]
_ON_DARK = ["#56B4E9", "#F0E442", "#009E73", "#D55E00", "#CC79A7"]
_LAYOUT = {
    "figure.figsize": (8, 4.6),  # without the caption; its text is legible at 800 pixels
    "font.size": 10.5,
    "font.sans-serif": ["DejaVu Sans"],  # matplotlib's own, so every machine lays out alike
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 4,
}
# No style may change these.
_FIXED = {
    "svg.fonttype": "none",  # text stays text: small, and searchable
    "svg.hashsalt": "kbench",  # the same run gives the same file
    "pdf.fonttype": 42,
    "text.parse_math": False,  # labels are users' text, and $ is a character
    "text.usetex": False,
}


def _colours(paper: str, ink: str, grid: str, palette: list[str]) -> dict[str, Any]:
    inked = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
    return {
        **dict.fromkeys(("figure.facecolor", "axes.facecolor"), paper),
        **dict.fromkeys(inked, ink),
        "grid.color": grid,
        "axes.prop_cycle": f"cycler(color={palette})",
    }


KBENCH_STYLES = {
    "light": _colours("#ffffff", "#222222", "#e4e4e4", _ON_LIGHT),
    "dark": _colours("#15181d", "#e6e6e6", "#33383f", _ON_DARK),
}


def applied(
    name: str = "light", inches: tuple[float, float] | None = None
) -> AbstractContextManager[None]:
    """Apply a style, which is one of KBENCH_STYLES, one of matplotlib's, or a style's file."""
    library: dict[str, Any] = {**matplotlib.style.library, **KBENCH_STYLES}
    chosen = {known.lower(): style for known, style in library.items()}.get(name.lower())
    if chosen is None:
        if not paths.typed(name).is_file():
            raise unknown("style", name, [*KBENCH_STYLES, *matplotlib.style.available])
        try:
            chosen = matplotlib.rc_params_from_file(paths.typed(name), True, False)
        except ValueError as error:
            raise InputError(f"{name} is no matplotlib style: {error}", "Mend it.") from error
        if not chosen:
            raise InputError(f"{name} is no matplotlib style", "Give a file of rcParams.")
    size = {"figure.figsize": inches} if inches else {}
    layers: Any = ["default", _LAYOUT, KBENCH_STYLES["light"], chosen, _FIXED | size]
    return matplotlib.style.context(layers)


def ink() -> str:
    return colors.to_hex(rcParams["text.color"])


def faded(colour: str, share: float) -> str:
    """Blend a colour towards the background by `share`."""
    pairs = zip(colors.to_rgb(colour), colors.to_rgb(rcParams["axes.facecolor"]), strict=True)
    red, green, blue = (channel + share * (paper - channel) for channel, paper in pairs)
    return colors.to_hex((red, green, blue))


def faint() -> str:
    return faded(ink(), 0.3)


def colour(number: int) -> str:
    palette = rcParams["axes.prop_cycle"].by_key().get("color", _ON_LIGHT)
    return colors.to_hex(palette[number % len(palette)])
