"""The command that says how much of the kernel's code the points of `check` enter: coverage."""

from typing import Annotated

from typer import Argument, Option

from kbench.cli import commits
from kbench.errors import LabError
from kbench.results.records import Mode

_ROUTING = {
    "net/ipv4": "fib_trie fib_frontend fib_semantics fib_rules route nexthop ip_input ip_forward "
    "ip_output ip_fragment devinet icmp arp",
    "net/ipv6": "route ip6_fib fib6_rules ip6_input ip6_output addrconf ndisc icmp",
    "net/core": "fib_rules neighbour dst",
}
ROUTING_FILES = [f"{at}/{name}.c" for at, names in _ROUTING.items() for name in names.split()]


def coverage(
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="[FILE.c]...",
            help="Files of the kernel's source. The default is 24 files of its routing code.",
            show_default=False,
        ),
    ] = None,
    kernel: Annotated[
        str, Option(metavar="SPEC", help="The kernel, written as for `kbench run`.")
    ] = "debian:6.12",
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Name the functions that no point enters.")
    ] = False,
) -> None:
    """Count the functions that the points of `check` enter, and so those that it can judge."""
    from kbench.kernel import objects, spec
    from kbench.report.terminal import reach
    from kbench.run import choice, runner

    asked = commits.Commits(
        specs=[spec.parse(kernel)], mode=Mode.CHECK, work=None, engine="icount", chooses_points=True
    )
    request = commits.request_for(asked)
    prepared = runner.prepare(request)
    (built,) = prepared.kernels
    functions = {file: objects.functions_of(built.objects, file) for file in files or ROUTING_FILES}
    entered = choice.entered(request.plan, request.harness, built, prepared.manifest)
    if failed := [p.point_key for p in request.plan.points if not entered.get(p.point_key)]:
        cause = f"{len(failed)} of the points gave no count, such as {choice.name(failed[0])}"
        raise LabError(cause, "The reasons are above, and the same command tries these again.")
    print(reach.text(functions, list(entered.values()), built.describe(), verbose))
