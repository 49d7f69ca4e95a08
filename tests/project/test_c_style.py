"""W=1, sparse and checkpatch on the module and on the QEMU plugin."""

import shutil

import pytest

from kbench.instruments import model
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from running import ROOT, command

pytestmark = pytest.mark.build_tree


@pytest.fixture
def source(tmp_path):
    products = shutil.ignore_patterns("*.o", "*.ko", "*.mod*", ".*")
    return shutil.copytree(ROOT / "kbench_mod", tmp_path / "kbench_mod", ignore=products)


@pytest.fixture(scope="module")
def headers():
    return Build(Spec(), "x86_64").kernel(with_headers=True).headers


def compiler_complaints(source, headers):
    done = command(
        "make", "-j2", "-C", source, f"KDIR={headers}", "W=1", "C=2", env={"PATH": "/usr/bin:/bin"}
    )
    assert "CHECK" in done.stdout
    return done.stderr


def checkpatch(source, headers, *options, status, names="*.[ch]"):
    script = headers / "source/scripts/checkpatch.pl"
    files = sorted(source.glob(names))
    assert files
    return command(
        script, "--no-tree", "--strict", "--terse", *options, "--file", *files, status=status
    ).stdout


def test_w1_and_sparse_find_nothing(source, headers):
    assert compiler_complaints(source, headers) == ""


def test_checkpatch_finds_nothing(source, headers):
    assert "WARNING" not in checkpatch(source, headers, status=0)


def test_checkpatch_objects_only_to_what_the_macros_of_compat_are_for(source, headers):
    """They drop the arguments that an old kernel lacks, take a member's name, or are IS_ENABLED."""
    allowed = "--ignore=MACRO_ARG_UNUSED,MACRO_ARG_PRECEDENCE,IS_ENABLED_CONFIG"
    assert "WARNING" not in checkpatch(source, headers, allowed, status=0, names="compat/**/*.[ch]")


def test_all_three_would_find_something(source, headers):
    with (source / "stats.c").open("a") as file:
        file.write(
            "static u32 __used planted(__be32 a) {\n\tint set;\n\n\tset = 1;\n\treturn a;\n}\n"
        )
    assert "open brace" in checkpatch(source, headers, status=1)
    complaints = compiler_complaints(source, headers)
    assert "unused-but-set-variable" in complaints
    assert "restricted __be32" in complaints


def plugin_complaints(plugin):
    gcc = [*model.compiler_command(plugin / "plugin.so", plugin), "-Wall", "-Wextra"]
    quiet = ["-Wno-unused-parameter", "-Wmissing-prototypes"]
    sparse = [
        "cgcc",
        "-no-compile",
        f"-I{ROOT / 'kbench_mod'}",
        *model.CACHE_DEFINES,
        *sorted(plugin.glob("*.c")),
    ]
    return command(*gcc, *quiet).stderr, command(*sparse).stderr


def test_the_plugin_is_as_clean_and_its_checks_would_find_something(tmp_path, headers):
    plugin = shutil.copytree(model.SOURCE, tmp_path / "plugin")
    assert plugin_complaints(plugin) == ("", "")
    assert "WARNING" not in checkpatch(plugin, headers, "--ignore=PREFER_KERNEL_TYPES", status=0)
    with (plugin / "stacks.c").open("a") as file:
        file.write("void *planted(void) {\n\treturn 0;\n}\n")
    assert all("planted" in complaints for complaints in plugin_complaints(plugin))
    assert "open brace" in checkpatch(plugin, headers, status=1)
