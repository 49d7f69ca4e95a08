"""`kbench check` on patches whose cost is in time or in cache lines, and not in instructions."""

import json
import re

import pytest

import planted
import planted_faults as faults
import real_patches
from running import kbench

pytestmark = [pytest.mark.build_tree, pytest.mark.usefixtures("x86")]
slow = pytest.mark.slow


def check(patch, *options, status, kernel="debian:6.12"):
    """Returns the verdict on one line, and the JSON of the stored run."""
    run = patch.parent / "run"
    words = ["check", patch, "--kernel", kernel, "-o", run, *options]
    printed = kbench(*words, status=status, timeout=3600).stdout
    print(printed)
    assert kbench("compare", run, status=status).stdout == printed
    stored = kbench("compare", run, "--format", "json", status=status).stdout
    return " ".join(printed.split()), json.loads(stored)


def patch_of(folder, edits):
    planted.edited(patch := folder / "it.patch", *edits)
    return patch


@pytest.mark.timed
def test_a_pause_is_worse_by_its_time_alone(tmp_path):
    printed, found = check(patch_of(tmp_path, faults.PAUSE_IN_A_PACKET), status=1)
    assert re.match(r"Worse: with forwarding, an IPv4 packet takes [\d.]+% more time", printed)
    assert not any(c["decides"] and c["verdict"] in ("more", "higher") for c in found["changes"])
    assert {time["function"] for time in found["times"]} == {"netif_receive_skb"}
    assert re.search(r"^ip_forward +\d+ +\d+ +\+\d+$", found["code"][0]["bloat"], re.M)


def test_a_field_that_each_packet_writes_is_named_with_its_neighbour(tmp_path):
    printed, found = check(patch_of(tmp_path, faults.FALSE_SHARING), "--no-time", status=1)
    assert printed.startswith("Worse: with two CPUs, an IPv4 packet takes 2 more cache lines")
    assert "take net->ipv4.ip_id_key from each other, as ip_forward() writes it." in printed
    assert "shares a line with net->ipv4.rt_genid, which rt_cache_flush() writes." in printed
    assert found["times"] == []


@slow
def test_a_store_to_one_variable_is_worse(tmp_path):
    printed, _ = check(patch_of(tmp_path, faults.SHARED_STORE), status=1)
    assert "take planted_last_key from each other, as fib_table_lookup() writes it." in printed


@slow
@pytest.mark.timed
def test_a_pause_in_a_lookup_is_worse(tmp_path):
    printed, _ = check(patch_of(tmp_path, faults.PAUSE), status=1)
    assert re.match(r"Worse: .* takes [\d.]+% more time", printed)


@slow
@pytest.mark.timed
def test_masking_the_tries_index_is_worse_by_its_time(tmp_path):
    base = planted.edited(tmp_path / "unmasked", *real_patches.UNMASKED_INDEX)
    patch = planted.reversed_patch(tmp_path / "unmasked", tmp_path / "masked.patch")
    printed, _ = check(patch, status=1, kernel=f"debian:6.12,{base}")
    assert re.match(r"Worse: .* IPv4 table lookup takes [\d.]+% more time", printed)


@slow
@pytest.mark.timed
@pytest.mark.parametrize(("function", "size"), planted.MOVES)
def test_moving_code_is_timed_and_never_worse(tmp_path, function, size):
    planted.patch(
        patch := tmp_path / "it.patch", (planted.COLD_PLACES[function], planted.nops(size))
    )
    _, found = check(patch, status=3)
    assert found["times"]


@slow
@pytest.mark.timed
def test_code_that_the_timed_kernel_lacks_is_not_called_unchanged(tmp_path):
    printed, found = check(patch_of(tmp_path, faults.PAUSE_UNDER_SMP), status=3)
    assert "since a kernel for uml does not have the changed code." in printed
    assert found["times"] == []


@slow
@pytest.mark.timed
def test_a_descent_with_no_branch_is_decided_by_its_time(tmp_path):
    patch = patch_of(tmp_path, real_patches.BRANCHLESS_DESCENT)
    printed, found = check(patch, status=1)
    assert re.match(r"Worse: .* takes [\d.]+% more time but [\d.]+ fewer mispredictions", printed)
    plain = (c for c in found["changes"] if c["scenario"] == "5k routes")
    assert [c["verdict"] for c in plain if c["metric"] == "lookup_estimate"] == ["lower"]


@slow
def test_a_stack_canary_is_counted_in_its_function(tmp_path):
    printed, _ = check(patch_of(tmp_path, real_patches.STACK_CANARY), "--no-time", status=0)
    assert re.search(r"ip_output.c:\d+ ip_finish_output\(\) \+", printed)


@slow
def test_a_larger_structure_is_named_with_its_lines(tmp_path):
    printed, found = check(patch_of(tmp_path, faults.LARGER_NODES), "--no-time", status=1)
    assert "struct key_vector has 80 (was 16) bytes; lookups touch" in printed
    assert "struct tnode has 112 (was 48) bytes, slab size 128 (was 64)." in printed
    structures = {one["name"]: one for one in found["data"][0]["structures"]}
    assert structures["key_vector"]["lines"]["lookup"] == [[0], [0, 1]]
