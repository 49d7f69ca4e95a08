"""The short verdict as text, as Markdown, and as b4 reads a check's output."""

from kbench.judge.ruling import FAILED, PASSED
from kbench.report.brief import Brief
from kbench.report.layout import escaped, wrap


def _footer(brief: Brief) -> str:
    how, command = brief.footer
    return f"{wrap(how)}\n{wrap(command, '  ', '    ')}"


def as_text(brief: Brief) -> str:
    blocks = [wrap(brief.conclusion)]
    for step in brief.steps:
        if step.title:
            blocks.append("\n".join(filter(None, [step.title, *step.table, wrap(step.remarks)])))
        else:
            blocks += filter(None, ["\n".join(step.table), wrap(step.remarks)])
    joined = (
        "\n" if brief.steps and brief.steps[-1].remarks and not brief.steps[-1].title else "\n\n"
    )
    return "\n\n".join(blocks) + joined + _footer(brief)


def as_markdown(brief: Brief) -> str:
    blocks = [escaped(brief.conclusion)]
    for step in brief.steps:
        blocks += [f"**{escaped(step.title)}**"] * bool(step.title)
        blocks += ["\n".join(f"    {line}" for line in step.table), escaped(step.remarks)]
    return "\n\n".join(filter(None, [*blocks, escaped(" ".join(brief.footer))]))


def for_b4(brief: Brief) -> str:
    """b4 takes silence for a pass, a line with "ERROR:" for a failure, and any other to warn."""
    if brief.status == PASSED:
        return ""
    lines = [f"{'ERROR' if brief.status == FAILED else 'WARNING'}: {brief.conclusion}"]
    lines += [text for step in brief.steps for text in (*step.table, step.remarks) if text]
    return "".join(f"{line}\n" for line in lines)
