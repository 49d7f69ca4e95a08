"""Finding what a patch changed, in small objects that gcc compiles, and in patches as they come."""

import difflib
from types import SimpleNamespace

import pytest

from kbench.engines.base import ONE_CPU
from kbench.instruments import tracing
from kbench.judge import coverage as judged_coverage
from kbench.kernel import machine_code, macros, objects, source_diff, unbuilt
from kbench.report.verdict import code as report_code
from kbench.results.records import CodeChange, Hunk
from kbench.run import choice, plan
from running import command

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
    flags = objects.compiler_flags(folder).replace("`pwd`", str(folder)).split()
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
        ("int limit = 5", 'int limit __attribute__((section(".data.x"))) = 5', ["limit"]),
        ("int limit = 5", "int limit __attribute__((aligned(64))) = 5", ["limit"]),
        ("int unrelated", "__attribute__((cold)) int unrelated", ["unrelated"]),
        ("= caller", "= bounded", ["hook"]),
        ("text, __LINE__", "text, __LINE__ + 1", ["warns"]),
    ],
)
def test_only_what_changed_is_named_wherever_the_rest_has_moved(tmp_path, old, new, expected):
    edited = SOURCE.replace(old, new)
    codes = compiled(tmp_path / "base", SOURCE), compiled(tmp_path / "new", edited)
    found = diff(SOURCE, edited)
    names = machine_code.changed(*codes, set(found.moved()), found.edited_names)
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
    every = [tracing.Instruction("f", *key, stack, 1) for key, stack in frames.items()]
    on_line = [one for one in every if one.frames[0].line == 2]
    code = CodeChange(base="a", kernel="b", functions={"f": ["a.c:2"]}, symbols=["f"])

    def judged(ran):
        boot = SimpleNamespace(kernel="b", values=[], ran=tracing.shares(ran, code.places))
        return judged_coverage.of(
            SimpleNamespace(points=[boot], manifest=SimpleNamespace(callers=[])), code
        )

    assert judged([]).never_ran == ["f"]
    assert judged(on_line[:1]).nothing_changed_ran
    assert list(report_code.gaps(judged(on_line[:1]))) == [("Hardly ran", ["line 2 in f()"])]
    assert tracing.shares(on_line, code.places) == {"a.c:2": 1}
    assert not judged(on_line).nothing_changed_ran


def test_hunks_of_comments_are_no_code_and_lines_are_renumbered():
    found = diff("a;\n/* x\n y */\nb;\nc;\n", 'a; // so\n/* x\n z\n w */\nb;\nc("//");\n')
    assert found.code_hunks == [Hunk(5, 1, 6, 1)]
    assert [Hunk.renumbered(found.hunks, line) for line in (2, 4)] == [2, 5]


@pytest.mark.parametrize(
    ("opening", "needs"),
    [
        ("#ifdef CONFIG_OFF", ["CONFIG_OFF=y"]),
        ("#ifdef CONFIG_ON", []),
        ("#ifdef CONFIG_OFF\n#endif\n", []),
        ("#if defined(CONFIG_ON) && IS_ENABLED(CONFIG_OFF)", ["CONFIG_OFF=y"]),
        ("#ifdef CONFIG_OFF\n#ifdef CONFIG_ON\n#endif\n", ["CONFIG_OFF=y"]),
        ("if (IS_ENABLED(CONFIG_OFF))", ["CONFIG_OFF=y"]),
    ],
)
def test_a_line_that_is_compiled_out_names_the_options_around_it(opening, needs):
    changed = diff(*(f"{opening}\n{line}\n" for line in ("a;", "b;")))
    assert unbuilt.options_near(changed, *changed.hunks, {"CONFIG_ON": "y"}) == needs


def test_the_makefiles_give_each_option_on_the_way_to_a_file(tmp_path):
    (tmp_path / "net/tunnel").mkdir(parents=True)
    (tmp_path / "Kbuild").write_text("obj-$(CONFIG_NET) += net/\n")
    (tmp_path / "net/Makefile").write_text("obj-$(subst m,y,$(CONFIG_TUNNELS))\t+= tunnel/\n")
    (tmp_path / "net/tunnel/Makefile").write_text(
        "obj-$(CONFIG_GRE) += gre.o\ngre-y := core.o\ngre-$(CONFIG_GRE_X) += a.o \\\n\textra.o\n"
    )
    found = list(unbuilt.of_makefiles(tmp_path, "net/tunnel/extra.c"))
    assert found == ["CONFIG_GRE_X", "CONFIG_GRE", "CONFIG_TUNNELS", "CONFIG_NET"]


def test_each_changed_definition_of_a_header_gets_an_object_that_uses_it(tmp_path):
    header = (
        "static inline int route(int n)\n{\n\treturn n * 77;\n}\n"
        "static inline int through(int n)\n{\n\treturn route(n) + 1;\n}\n"
        "struct table {\n\tint size;\n};\n"
    )
    files = {
        "a": "int route_noref(int n) { return n; }",
        "b": "int b(struct table *t) { return t->size; }",
        "c": "int c(struct table *t) { return t->size + 1; }",
        "d": "int d(int n) { return n; } /* It could call route(). */",
        "e": "int e(int n) { return through(n); }",
    }
    (tmp_path / "a.h").write_text(header)
    for name, text in files.items():
        (tmp_path / f"{name}.c").write_text(f'#include "a.h"\n{text}\n')
        command("gcc", "-O2", "-g1", "-c", f"{name}.c", cwd=tmp_path)
    changed = diff(header, header.replace("77", "79").replace("int size", "long size"))
    includers = [f"{name}.o" for name in files]
    assert unbuilt.samples(tmp_path, tmp_path, changed, includers) == ["b.o", "c.o", "e.o"]


def test_a_call_that_never_ran_leaves_its_line_unjudged(tmp_path):
    text = (
        'void slow(void);\nvoid f(int n) {\nasm("cld; std; cld"); if (n) slow(); asm("std");\n}\n'
    )
    item = compiled(tmp_path / "new", text).items["f"]
    frames = objects.frames((item.definition, at) for at in item.offsets)
    every = [tracing.Instruction("f", *key, stack, 1) for key, stack in frames.items()]
    but_the_call = [one for one in every if one.offset not in item.unbounded()]
    assert len(but_the_call) == len(every) - 1
    assert [tracing.shares(ran, {"a.c:3"}) for ran in (every, but_the_call)] == [
        {"a.c:3": 1},
        {"a.c:3": 0},
    ]


def test_a_macro_leads_to_the_lines_that_use_it_by_way_of_others(tmp_path):
    header = "#define INNER(n) \\\n\t(n + %d)\n"
    (tmp_path / "include").mkdir()
    (tmp_path / "include/inner.h").write_text(header % 2)
    (tmp_path / "include/outer.h").write_text("#define OUTER(n) INNER(n)\n")
    (tmp_path / "a.c").write_text("a = OUTER(1);\nb = 2;\n")
    frames = {objects.Frame("f", "a.c", line) for line in (1, 2)}
    assert macros.uses(tmp_path, [diff(header % 1, header % 2)], frames) == {("a.c", 1)}


def test_a_scenario_of_the_users_may_have_the_name_of_one_that_check_offers():
    points = choice.offered(ONE_CPU, plan.Options(["forwarding"])).points
    assert {"forwarding", "your forwarding"} <= {point.scenario.name for point in points}
