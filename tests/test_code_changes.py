"""Finding what a patch changed, in small objects that gcc compiles, and in patches as they come."""

import difflib
from types import SimpleNamespace

import pytest

from kbench.cli import coverage
from kbench.engines.base import ONE_CPU
from kbench.instruments import tracing
from kbench.judge import coverage as judged_coverage
from kbench.kernel import machine_code, objects, source_diff, unbuilt
from kbench.report import code as report_code
from kbench.results.records import CodeChange, Hunk
from kbench.run import choice
from support import command

SOURCE = """\
void report(const char *, int);
int limit = 5;
static int first, second;
static inline int scaled(int n) { return n * 77; }
static __attribute__((noinline)) int helper(int n) { return n + first++; }
int unrelated(int n) { return n + 1; }
int caller(int n) { return helper(n) + helper(second++); }
int bounded(int n) { return n < limit; }
int inlines(int n) { return scaled(n); }
#define WARN(text) report(text, __LINE__)
void warns(void) { WARN("careful"); }
int (*hook)(int) = caller;
"""


def diff(before, after):
    lines = difflib.unified_diff(before.splitlines(True), after.splitlines(True), n=1000)
    return source_diff.parse("".join([*lines][3:]))


def compiled(folder, text):
    folder.mkdir()
    (folder / "a.c").write_text(text)
    flags = objects.compiler_flags(folder, folder).split()
    command(
        "gcc", "-O2", "-fno-pie", "-fno-asynchronous-unwind-tables", *flags, "-c", "a.c", cwd=folder
    )
    return machine_code.Code(folder / "a.o")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("int limit", "/* It moves\n   every line. */\nint limit", []),
        ("return n + 1;", 'asm volatile(".skip 300, 0x90"); return n + 1;', ["unrelated"]),
        ("n * 77", "n * 79", ["inlines"]),
        ("n + first++", "n + second++", ["helper"]),
        ("careful", "careless", ["warns"]),
        ("limit = 5", "limit = 6", ["limit"]),
        ("= caller", "= bounded", ["hook"]),
        ("text, __LINE__", "text, __LINE__ + 1", ["warns"]),
    ],
)
def test_only_what_changed_is_named_wherever_the_rest_has_moved(tmp_path, old, new, expected):
    edited = SOURCE.replace(old, new)
    codes = compiled(tmp_path / "base", SOURCE), compiled(tmp_path / "new", edited)
    names = machine_code.changed(*codes, set(diff(SOURCE, edited).moved()))
    assert [name for name in names if name not in ("first", "second")] == expected
    assert expected or codes[0].rest == codes[1].rest


def test_a_variable_leads_to_its_users_and_an_instruction_to_its_inlined_line(tmp_path):
    code = compiled(tmp_path / "base", SOURCE)
    assert machine_code.users(code, "limit") == {"bounded"}
    (frames,) = objects.frames([(code.items["inlines"].definition, 0)]).values()
    assert frames == [("scaled", "a.c", 4), ("inlines", "a.c", 9)]


def test_a_line_of_which_one_instruction_ran_does_not_count_as_run(tmp_path):
    text = 'void f(void) {\nasm volatile("cld; std; cld; std; cld");\n}\n'
    item = compiled(tmp_path / "new", text).items["f"]
    frames = objects.frames((item.definition, at) for at in item.offsets)
    every = [tracing.Instruction("f", *key, own, 1) for key, own in frames.items()]
    on_line = [one for one in every if one.frames[0].line == 2]
    code = CodeChange(base="a", kernel="b", functions={"f": ["a.c:2"]}, symbols=["f"])

    def judged(ran):
        boot = SimpleNamespace(kernel="b", values=[], ran=tracing.shares(ran, code.places))
        return judged_coverage.of(SimpleNamespace(points=[boot]), code)

    assert judged([]).never_ran == ["f"]
    assert judged(on_line[:1]).is_idle
    assert list(report_code.gaps(judged(on_line[:1]))) == ["Hardly ran: line 2 in f()."]
    assert tracing.shares(on_line, code.places) == {"a.c:2": 1}
    assert not judged(on_line).is_idle


def test_hunks_of_comments_are_no_code_and_lines_are_renumbered():
    found = diff("a;\n/* x\n y */\nb;\nc;\n", 'a; // so\n/* x\n z\n w */\nb;\nc("//");\n')
    assert found.code_hunks == [Hunk(5, 1, 6, 1)]
    assert [Hunk.renumbered(found.hunks, line) for line in (2, 4)] == [2, 5]


@pytest.mark.parametrize(
    ("opening", "needs"),
    [
        ("#ifdef CONFIG_OFF", ["CONFIG_OFF=y"]),
        ("#ifdef CONFIG_ON", None),
        ("#ifndef CONFIG_ON", ["CONFIG_ON=n"]),
        ("#ifdef CONFIG_ON\n#else", ["CONFIG_ON=n"]),
        ("#ifdef CONFIG_OFF\n#else", None),
        ("#if IS_ENABLED(CONFIG_MODULE)", None),
        ("#if defined(CONFIG_MODULE)", ["CONFIG_MODULE=y"]),
        ("#if defined(CONFIG_ON) && IS_ENABLED(CONFIG_OFF)", ["CONFIG_OFF=y"]),
        ("#if defined(CONFIG_ON) || defined(CONFIG_OFF)", None),
        ("#ifdef CONFIG_OFF\n#ifdef CONFIG_ON\n#endif", ["CONFIG_OFF=y"]),
    ],
)
def test_a_line_that_the_preprocessor_leaves_out_names_its_option(opening, needs):
    changed = diff(*(f"{opening}\n{line}\n#endif\n" for line in ("a;", "b;")))
    found = unbuilt.in_conditions("a.c", changed, {"CONFIG_ON": "y", "CONFIG_MODULE": "m"})
    assert next(iter(found.values()), None) == needs


def test_the_makefiles_give_each_option_on_the_way_to_a_file(tmp_path):
    (tmp_path / "net/tunnel").mkdir(parents=True)
    (tmp_path / "Kbuild").write_text("obj-$(CONFIG_NET) += net/\n")
    (tmp_path / "net/Makefile").write_text("obj-$(subst m,y,$(CONFIG_TUNNELS))\t+= tunnel/\n")
    (tmp_path / "net/tunnel/Makefile").write_text(
        "obj-$(CONFIG_GRE) += gre.o\ngre-y := core.o\ngre-$(CONFIG_GRE_X) += a.o \\\n\textra.o\n"
    )
    found = list(unbuilt.of_makefiles(tmp_path, "net/tunnel/extra.c"))
    assert found == ["CONFIG_GRE_X", "CONFIG_GRE", "CONFIG_TUNNELS", "CONFIG_NET"]


def test_the_point_whose_lookups_run_a_function_comes_first_and_the_rest_add_lines():
    lines = {
        "plain": {(False, 1)},
        "rules": {(True, 1), (True, 2)},
        "same": {(True, 1), (False, 2)},
        "teardown": {(False, 3)},
    }
    assert coverage.cover(lines, ["plain"]) == ["rules", "teardown"]


def test_the_map_names_only_points_that_exist_and_leads_to_rules():
    points = choice.offered(ONE_CPU).points
    files = choice.coverage().files.values()
    named = {point for own in files for listed in own.values() for point in listed}
    assert named <= {choice.name(point.point_key) for point in points}

    class Manifest:
        code = (CodeChange(base="a", kernel="b", functions={"fib4_rule_match": ["f:1"]}),)

    first = next(choice.stages(points, Manifest, []))
    assert [p.scenario.name for p in first] == ["10k routes", "5k routes", "10 rules"]
