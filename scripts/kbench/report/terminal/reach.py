"""What `kbench coverage` prints: the functions of each file, and those that some point enters."""

from kbench.report.wording.layout import aligned, wrap
from kbench.results.records import KernelFacts


def text(
    functions: dict[str, set[str]], entered: list[set[str]], kernel: KernelFacts, verbose: bool
) -> str:
    """`functions` has the symbols of each file, and `entered` those of each point."""
    ran = set[str]().union(*entered)
    cells = [[file, f"{len(own & ran):,}", f"{len(own):,}"] for file, own in functions.items()]
    lines, *of_files = aligned([["", "entered", "of"], *cells], "<>>")
    for own, of_file in zip(functions.values(), of_files, strict=True):
        lines += of_file
        if verbose and own - ran:
            lines.append(wrap(f"Not entered: {', '.join(sorted(own - ran))}.", "  ", "  "))
    reached = sum(len(own & ran) for own in functions.values())
    total = sum(map(len, functions.values()))
    share = f", which is {reached / total:.1%}" if total else ""
    summary = (
        f"The {len(entered)} points enter {reached:,} of these {total:,} functions{share} "
        f"(icount, Linux {kernel.release}, {kernel.config} config)."
    )
    return "\n".join([*lines, "", wrap(summary)])
