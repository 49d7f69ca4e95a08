"""Taking snapshots of routers that scripts build, and looking into the labs that rebuild them."""

import base64
import html
import io
import json
import re
import tarfile

import pytest

from kbench.engines.uml import Uml
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from kbench.protocol import JOB
from kbench.run import plan
from kbench.run.harness import Harness
from kbench.run.job import Job
from kbench.scenarios.catalogue import DEFAULT_SEED
from kbench.snapshots import nftables
from kbench.workloads import steps
from running import kbench, measured

QUICKLY = ("--engine", "uml", "--repeat", 1, "--pattern", "zipf")
FORWARD = "sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def add_keys(saved, keys):
    edit(saved / "scenario.toml", "snapshot =", f"{keys}\nsnapshot =")


def saved_in_a_lab(folder, scripts):
    """Each script makes a router in a namespace of its own, which the printed script then saves."""
    (folder / "save.sh").write_text(kbench("snapshot", "--print-script").stdout)
    for name, text in scripts.items():
        (folder / f"{name}.sh").write_text(
            f"set -e; {FORWARD}\n({text}\n) >&2\nsh <{folder}/save.sh"
        )
    each = (f"unshare --net sh {folder}/{name}.sh | base64 -w0; echo" for name in scripts)
    done = kbench("shell", "--engine", "uml", "--kernel", "config=production", feed="\n".join(each))
    print(done.stderr)
    for name, line in zip(scripts, done.stdout.split(), strict=True):
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(line))) as archive:
            archive.extractall(folder / name, filter="data")
    return [folder / name for name in scripts]


def page_of(run, *options):
    kbench("report", run, *options)
    page = re.search(
        r'<section id="sizing">(.*?)</section>', (run / "report.html").read_text(), re.S
    )
    return html.unescape(page[1])


def point_of(saved, family="ipv4", direction="out", **options):
    points = plan.plan(
        plan.Options([str(saved)], **{"patterns": "random"} | options), "quick"
    ).points
    (found,) = (p for p in points if (p.family.name, p.case["direction"]) == (family, direction))
    return found


def after_its_packets(point, folder, command):
    """Measure a point, and return its record with what a shell command then prints in its lab."""
    folder.mkdir()
    job, printed = Job(point, DEFAULT_SEED, Harness(Uml()), folder), []
    file = json.loads((folder / JOB).read_text())
    file["steps"].append(steps.program("after", ["sh", "-c", command]))
    (folder / JOB).write_text(json.dumps(file))
    check = job.check_answers

    def keep(out, readings):
        printed.append((out / "after.out").read_text())
        return check(out, readings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "check_answers", keep)
        record = measured(job, Build(Spec().needing((), is_router=True), "um").kernel())
    return record, printed[0]


def counters(ruleset):
    """The packets of each rule that counts them, by its table, its chain and its place in that."""
    return {
        (nftables.table_name(table)[1], chain, place): int(found[1])
        for table in nftables.parse(ruleset)
        for chain, rules in nftables.chains(table).items()
        for place, rule in enumerate(rules)
        if (found := re.search(r"counter packets (\d+)", rule.text))
    }
