"""Taking a snapshot of a namespace of this machine, by the command and by the script."""

import json
import os
import re
import shlex
import stat

import pytest

from kbench.engines import vm
from kbench.snapshots import files, snapshot
from running import KBENCH, ROOT, command, kbench, rows
from saved_routers import FORWARD, QUICKLY, add_keys, edit

pytestmark = [pytest.mark.kernel, pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")]

BOTH_WAYS = (
    f"{shlex.quote(KBENCH)} snapshot -o one; mkdir other; sh {files.SCRIPT} | tar -x -C other"
)


@pytest.fixture
def in_a_router(tmp_path):
    """Returns a function that runs a script in a new namespace, which holds the manual's router."""
    (tmp_path / "veth.batch").write_text(
        re.sub(
            r"link add (\w+) up type dummy",
            r"link add \1 up type veth peer \1p\nlink set \1p up",
            (ROOT / "docs/examples/edge.batch").read_text(),
        )
    )
    start = f"""{FORWARD}; sysctl -q net.ipv6.conf.default.accept_dad=0; ip -batch veth.batch
        sleep 1.2; while ip address | grep -q tentative; do sleep 0.2; done; sleep 0.2"""
    return lambda script, **options: command(
        "unshare", "--net", "sh", "-ec", f"{start}\n{script}", cwd=tmp_path, **options
    )


def test_the_command_changes_nothing_and_saves_what_the_script_does(in_a_router, tmp_path):
    state = "ip route show table all; ip -6 route show table all; ip rule; ip neigh; ip address"
    state += "; nft --stateless list ruleset; cat /proc/net/ip_tables_names"
    done = in_a_router(
        f"""tc qdisc add dev lan ingress; ({state}) >before; {BOTH_WAYS}
        ({state}) >after; {shlex.quote(KBENCH)} snapshot -o one || echo $?""",
        env=os.environ | {"SUDO_UID": "1234", "SUDO_GID": "56"},
    )
    assert (done.stdout, "is in the way" in done.stderr) == ("2\n", True)
    assert (tmp_path / "before").read_text() == (tmp_path / "after").read_text()
    one, other = (
        {f.name: f.read_text() for f in (tmp_path / n).iterdir()} for n in ("one", "other")
    )
    assert one == other
    saved = snapshot.read(tmp_path / "one")
    assert len(saved.routes["ipv6"]) > 40
    assert (saved.left_out, saved.was_changing) == ({"links with tc programs": 1}, False)
    saved_paths = [tmp_path / "one", *(tmp_path / "one").iterdir()]
    assert {(path.stat().st_uid, path.stat().st_gid) for path in saved_paths} == {(1234, 56)}
    modes = {
        stat.S_IMODE(path.stat().st_mode)
        for path in [*saved_paths, *(tmp_path / "other").iterdir()]
    }
    assert modes == {0o600, 0o700}


def test_a_table_that_keeps_changing_is_saved_with_answers_that_can_be_checked(
    in_a_router, tmp_path
):
    """No changing route covers the first address of a steady one, by which that is asked for."""
    prefixes = [f"100.{64 + n % 40}.{1 + n // 40}.0/24" for n in range(160)]
    lines = ["link add brief type veth peer briefp", "nexthop add id 9 via 10.0.2.2 dev up2"]
    lines += [f"route add {prefix} nhid 9" for prefix in prefixes[:80]]
    lines += [f"route add {prefix} via 10.0.1.2" for prefix in prefixes[80:]]
    lines += ["nexthop del id 9", "link del brief"]
    lines += [f"route del {prefix}" for prefix in prefixes[80:]]
    (tmp_path / "churn.batch").write_text("\n".join(lines) + "\n")
    in_a_router(
        f"""(while [ ! -e done ]; do ip -batch churn.batch; done) &
        trap 'touch done; wait' EXIT; {BOTH_WAYS}"""
    )
    routers = [tmp_path / "one", tmp_path / "other"]
    for router in routers:
        assert snapshot.read(router).was_changing
        add_keys(router, 'family = "ipv4"\ndirection = "out"')
        # Whatever the moments were, this route came too late for the dump.
        edit(
            router / "ipv4-answers.txt", "# end", "9.0.0.0 0 9.0.0.0/8 via 10.0.1.2 dev up1\n# end"
        )
    kbench("run", *routers, *QUICKLY, "-o", tmp_path / "run")
    assert not rows(tmp_path / "run", metric="other_answers")
    points = map(json.loads, (tmp_path / "run/points.jsonl").open())
    steady = 44  # the router's 40 aggregates, its 3 links, and the route of its table 100
    assert [point["answers_checked"] >= steady for point in points] == [True, True]


def test_the_sysctls_of_more_links_than_a_command_can_name_are_saved(tmp_path):
    """A small stack makes the limit on a command's arguments that of 400 links, and not 6,200."""
    lines = (f"link add a-long-name{n} type veth peer b-long-name{n}\n" for n in range(250))
    (tmp_path / "links.batch").write_text("".join(lines))
    script = f"ip -batch links.batch; ulimit -s 512; sh {files.SCRIPT} many"
    command("unshare", "--net", "sh", "-ec", script, cwd=tmp_path)
    saved = snapshot.read(tmp_path / "many")
    assert sum(name.endswith("/rp_filter") for name in saved.sysctls) == 500 + 3


def test_under_busybox_the_script_and_the_command_ask_for_iproute2(tmp_path):
    (tmp_path / "ip").symlink_to(vm.busybox())
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = command(vm.busybox(), "sh", files.SCRIPT, status=3, env=env)
    assert (done.stdout, "needs the ip of iproute2" in done.stderr) == ("", True)
    done = kbench("snapshot", "-o", tmp_path / "saved", status=3, env=env)
    assert "needs the ip of iproute2" in done.stderr


def test_another_user_is_told_whose_the_snapshot_is(tmp_path):
    command("unshare", "--net", "sh", files.SCRIPT, tmp_path / "saved")
    os.chown(tmp_path / "saved", 1234, 56)
    unprivileged = "setpriv", "--bounding-set", "-dac_override,-dac_read_search"
    done = command(*unprivileged, KBENCH, "run", tmp_path / "saved", "--engine", "uml", status=2)
    assert "only its owner may read the snapshot" in done.stderr
