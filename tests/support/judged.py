"""A comparison's verdict in each format, as the commands print it."""

import json

from kbench.judge.gate import Gate
from kbench.judge.ruling import rule
from kbench.report.verdict import document, formats, short, whole


def ruling(comparison, names=""):
    return rule(comparison, Gate.parse(names))


def verdict(comparison, names=""):
    return whole.verdict(comparison, ruling(comparison, names))


def text(comparison, names=""):
    return formats.as_text(verdict(comparison, names))


def short_text(comparison, names=""):
    return formats.as_text(short.shortened(verdict(comparison, names)))


def markdown(comparison, names=""):
    return formats.as_markdown(verdict(comparison, names))


def as_json(comparison, names=""):
    found = ruling(comparison, names)
    return json.loads(document.as_json(comparison, found, whole.verdict(comparison, found)))
