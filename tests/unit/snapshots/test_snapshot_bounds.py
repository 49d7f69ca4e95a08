"""A snapshot from someone else reads only its own folder, and runs nothing unasked."""

import os
import shutil

import pytest

from kbench.errors import InputError
from kbench.run import plan
from running import ROOT, kbench

OUTSIDE = "leads out of the snapshot"


@pytest.fixture
def edge(tmp_path):
    """Beside it lie files that would be good input, were they its own."""
    for name in ("edge", "other"):
        shutil.copytree(ROOT / "docs/examples/edge", tmp_path / name)
        (tmp_path / name / "x.sh").write_text("true")
        (tmp_path / name / "seen").write_text("10.0.0.1\n2001:db8::1\n")
        (tmp_path / name / "table").write_text("10.0.0.0/8\n")
    return tmp_path / "edge"


def planned(word, **options):
    return plan.plan(plan.Options([str(word)], **options), "quick")


@pytest.mark.parametrize("named", ["", "scenario.toml", "deeper/more.toml"])
@pytest.mark.parametrize(
    "keys",
    [
        'setup = "{edge}/x.sh"',
        'script = "{edge}/x.sh"',
        'case = [{{}}, {{setup = "{edge}/x.sh"}}]',
        'brief = {{setup = "{edge}/x.sh"}}',
    ],
)
def test_it_runs_no_script_unasked(edge, named, keys):
    (edge / "deeper").mkdir()
    (edge / (named or "scenario.toml")).write_text(f"sizes = 10\n{keys.format(edge=edge)}")
    with pytest.raises(InputError, match="runs no script unless the command line names it"):
        planned(edge / named)


def test_it_runs_the_script_that_the_command_line_names_wherever_that_is(edge):
    (edge / "scenario.toml").write_text('snapshot = "."\nsetup = "x.sh"')
    for script in (edge / "x.sh", edge.parent / "other/x.sh"):
        points = planned(edge, setup=str(script)).points
        assert {point.scripts["setup"].path for point in points} == {script}


def test_it_cannot_steer_the_users_script(edge):
    (edge / "scenario.toml").write_text('snapshot = "."\nenv.BASH_ENV = "x.sh"')
    with pytest.raises(InputError, match="may set no variable"):
        planned(edge, setup=str(edge.parent / "other/x.sh"))


def test_a_scenario_of_the_users_own_may_name_both(edge):
    (mine := edge.parent / "mine.toml").write_text('snapshot = "edge"\nsetup = "other/x.sh"')
    assert {bool(point.router and point.scripts) for point in planned(mine).points} == {True}


@pytest.mark.parametrize("way", ["../other", "{other}", "~/other", "link"])
@pytest.mark.parametrize(
    "keys", ['snapshot = "{}"', 'routes = "{}/table"', 'snapshot = "."\npattern = "trace:{}/seen"']
)
def test_no_path_in_its_scenario_leads_outside(edge, monkeypatch, keys, way):
    monkeypatch.setenv("HOME", str(edge.parent))
    (edge / "link").symlink_to("../other")
    (edge / "scenario.toml").write_text(keys.format("."))
    assert planned(edge).points
    (edge / "scenario.toml").write_text(keys.format(way.format(other=edge.parent / "other")))
    with pytest.raises(InputError, match=OUTSIDE):
        planned(edge)


@pytest.mark.parametrize(
    "name", ["scenario.toml", "about.txt", "ipv6-routes.txt", "ruleset.txt", "more.txt", "x.sh"]
)
def test_none_of_its_files_is_a_link_to_the_outside(edge, name):
    (edge.parent / "other/more.txt").touch()
    (edge / name).unlink(missing_ok=True)
    (edge / name).symlink_to(f"../other/{name}")
    with pytest.raises(InputError, match=f"{name} {OUTSIDE}"):
        planned(edge, setup=str(edge / "x.sh"))


def test_links_within_it_and_to_it_are_followed(edge):
    (edge / "links.txt").rename(edge / "saved")
    (edge / "links.txt").symlink_to("saved")
    (edge.parent / "latest").symlink_to("edge")
    assert planned(edge.parent / "latest").points


@pytest.mark.parametrize("name", ["scenario.toml", "more.txt"])
def test_a_fifo_in_it_is_not_waited_for(edge, name):
    (edge / name).unlink(missing_ok=True)
    os.mkfifo(edge / name)
    done = kbench("run", edge, "--engine", "uml", status=2, timeout=30)
    assert f"{name} is not a plain file" in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        'include "/a/file"',
        'table inet t { comment "#"; include"/a/*"; }',
        'include \\\n"/a/file"',
    ],
)
def test_its_ruleset_includes_no_file(edge, line):
    harmless = '# include "x"\ntable inet included { comment "include "; }\n'
    (edge / "ruleset.txt").write_text(f"{harmless}# end\n")
    assert planned(edge).points
    (edge / "ruleset.txt").write_text(f"{harmless}{line}\n# end\n")
    with pytest.raises(InputError, match=r"ruleset.txt:3: .* may include no other file"):
        planned(edge)
