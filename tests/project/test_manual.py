"""The manual's links lead somewhere, and its commands and flags exist."""

import re

import pytest
import typer

from kbench.cli import app
from running import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_CODE = re.compile(r"```(\w*)\n(.*?)```|`([^`\n]+)`", re.DOTALL)
TARGETS = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
KERNELS_OWN = {"bzImage", "modules", "modules_prepare"}


def _commands(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, (*words, name))
        else:
            yield (*words, name), {"--help", *(o for one in command.params for o in one.opts)}


COMMANDS = dict(_commands(typer.main.get_command(app.commands())))
FLAGS = set().union(*COMMANDS.values())


def anchors(text):
    headings = re.findall(r"^#+ (.*)", _CODE.sub(lambda code: code[3] or "", text), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", one.lower()).replace(" ", "-") for one in headings}


def broken_links(page, text):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            yield link


def _unknown_in(words):
    if words[0] == "make":
        yield from (w for w in words[1:] if w.isalpha() and w not in TARGETS | KERNELS_OWN)
        return
    called = [
        name for name in COMMANDS if name[: len(words) - 1] == tuple(words[1 : len(name) + 1])
    ]
    if not called and not words[1].startswith("-"):
        yield " ".join(words[:3])
    flags = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}
    yield from flags - (COMMANDS[called[0]] if called else FLAGS)


def unknown_words(text):
    """In the commands of shell blocks and of inline code, and in flags that stand alone."""
    for language, block, inline in _CODE.findall(text):
        code = block.replace("\\\n", " ") if language in ("sh", "yaml") else inline
        if inline.startswith("--"):
            yield from set(re.findall(r"--[a-z][\w-]*", inline)) - FLAGS
        start = r"(?:^ *|sudo |run |\$\(|bin/|: )"
        for found in re.findall(rf"{start}((?:kbench|make) [^\n#|>)]+)", code, re.MULTILINE):
            yield from _unknown_in(found.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_commands_and_flags_exist(page):
    text = page.read_text()
    assert [*broken_links(page, text), *unknown_words(text)] == []


def test_a_wrong_one_of_each_would_be_seen():
    text = """[a](nowhere.md) [b](usage.md#nowhere) `--nothing 1` `make nothing` `kbench nothing`
```sh
sudo kbench routes info FILE \\
    --sizes 1   # --comment
```"""
    assert list(broken_links(ROOT / "docs/start.md", text)) == ["nowhere.md", "usage.md#nowhere"]
    assert list(unknown_words(text)) == ["--nothing", "nothing", "kbench nothing", "--sizes"]


def test_the_readme_leads_to_every_page_and_every_command_is_in_the_manual():
    readme, usage = PAGES[0].read_text(), (ROOT / "docs/usage.md").read_text()
    assert ROOT / "docs/usage.md" in PAGES[1:]
    assert {("run",), ("routes", "info")} <= COMMANDS.keys()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [name for name in COMMANDS if f"kbench {' '.join(name)}" not in usage] == []
