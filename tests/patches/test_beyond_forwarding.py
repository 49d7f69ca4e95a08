"""`kbench check` on patches to sockets, ICMP, fragments and neighbours, and what it reaches."""

import re

import pytest

import planted
import real_patches
from running import kbench, rows

pytestmark = [pytest.mark.build_tree, pytest.mark.usefixtures("x86")]


def check(patch, *options, status):
    words = ["check", patch, "--kernel", "debian:6.12", "-o", patch.parent / "run", "--no-time"]
    printed = kbench(*words, *options, status=status, timeout=3600).stdout
    print(printed)
    return printed


@pytest.mark.parametrize(
    "kernel", ["debian:6.12", pytest.param("debian:7.3", marks=pytest.mark.slow)]
)
def test_every_point_works_and_together_they_enter_most_of_the_routing_code(kernel):
    printed = kbench("coverage", "--kernel", kernel, "--verbose", timeout=3600).stdout
    entered, of = re.search(r"enter (\d+) of these (\d+) functions", printed).groups()
    files = re.findall(r"^net/\S+ +(\d+) +(\d+)$", printed, re.M)
    assert len(files) == 24
    assert [sum(map(int, column)) for column in zip(*files, strict=True)] == [int(entered), int(of)]
    assert "ipv4_blackhole_route" in printed
    assert int(entered) >= 0.85 * int(of) or kernel != "debian:6.12"


@pytest.mark.parametrize("file", ["net/ipv4/no.c", "net/core/dev.h", "/"])
def test_a_file_that_the_kernel_was_not_built_from_is_refused(file):
    assert f"not built from {file}" in kbench("coverage", file, status=2).stderr


def test_thirty_instructions_are_found_on_their_lines(tmp_path):
    places = planted.BEYOND_FORWARDING
    planted.patch(patch := tmp_path / "it.patch", *((p, planted.nops(30)) for p in places.values()))
    printed = check(patch, "--verbose", "--threshold", "5", status=0)
    for function, (file, _) in places.items():
        added = "90" if function == "neigh_timer_handler" else r"30(\.0)?"  # for three probes
        assert re.search(rf"^  {file}:\d+  {function}\(\)  \+{added}$", printed, re.M)


def test_a_slower_lookup_changes_no_count_of_a_tcp_request_that_makes_none(tmp_path):
    """The lookups of its connect() move the lab's clock, which TCP reads for each segment."""
    planted.patch(patch := tmp_path / "it.patch", (planted.IPV4_LOOKUP, planted.nops(23)))
    (tmp_path / "host.toml").write_text(
        'family = "ipv4"\nsizes = 250\nfunction = ["tcp_connect", "tcp_request"]\n'
    )
    base = "debian:6.12,config=production"
    kernels = ["--kernel", f"{base},label=a", "--kernel", f"{base},patch={patch},label=b"]
    words = ["run", tmp_path / "host.toml", "--engine", "icount", "--repeat", "2", *kernels]
    kbench(*words, "-o", tmp_path / "run", timeout=3600)
    found = {(r["kernel"], r["function"], r["metric"]): r["value"] for r in rows(tmp_path / "run")}
    changed = {key[1:] for key, value in found.items() if value != found.get(("b", *key[1:]))}
    assert ("tcp_connect", "call_instructions") in changed
    assert [metric for function, metric in changed if function == "tcp_request"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("SUFFIX_IN_EACH_RESIZE", r"Worse: .* more instructions for each route"),
        ("IDENTITY_IN_A_LOOP", r"Worse: with two senders, .* more cache lines? from another CPU"),
    ],
)
def test_a_real_regression_is_worse(tmp_path, name, verdict):
    planted.edited(patch := tmp_path / "it.patch", *getattr(real_patches, name))
    assert re.match(verdict, " ".join(check(patch, status=1).split()))
