"""Kernels that kbench does not build itself, and those that it builds another way."""

import json
import os
import shutil

import pytest

from kbench.engines.qemu import Icount
from kbench.engines.uml import Uml
from kbench.errors import InputError
from kbench.kernel import apt, debian, kbuild, spec
from running import command, kbench, rows

SMALL = ["ipv4-32", "ipv6-48", "--sizes", "100", "--density", "1"]
needs_debian = pytest.mark.skipif(not apt.has_mirror(), reason="needs a Debian mirror")


def _stamps(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize(("engine", "arch"), [("uml", "um"), ("icount", "x86_64")])
@pytest.mark.build_tree
def test_a_folder_that_was_built_with_o_is_measured_and_left_as_it_was(
    built_with_o, tmp_path, engine, arch
):
    built = built_with_o(arch)
    before, env = _stamps(built), os.environ | {"KBENCH_CACHE": str(tmp_path / "cache")}
    options = ["--engine", engine, "--kernel", f"built:{built}", "-o", tmp_path / "run"]
    done = kbench("run", *SMALL, *options, env=env)
    assert "Building" not in done.stderr
    assert [row["kernel"] for row in rows(tmp_path / "run", metric="lookup")] == [
        f"built:{built.name}"
    ] * 2
    assert _stamps(built) == before


def _invented_build(folder, config):
    for name in ("include/config/kernel.release", "arch/x86/boot/bzImage", "scripts/mod/modpost"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("6.12.0")
    (folder / "include/config/auto.conf").write_text(config)
    return spec.parse(f"built:{folder}")


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("CONFIG_9P_FS=y", "", "lacks: CONFIG_9P_FS=y$"),
        ("CONFIG_NET_NS=y\n", "", "lacks: CONFIG_NET_NS=y$"),
        ("CONFIG_SLUB=y", "CONFIG_SLUB=y\nCONFIG_SLUB_TINY=y", "lacks: CONFIG_SLUB_TINY=n$"),
        ("CONFIG_DUMMY=y", "CONFIG_DUMMY=m", "lacks its module dummy"),
    ],
)
def test_what_a_built_kernel_lacks_is_named(x86, own_cache, tmp_path, right, wrong, cause):
    config = x86.config.read_text().replace("# CONFIG_SLUB_TINY is not set", "")
    with pytest.raises(InputError, match=cause):
        Icount().locate(_invented_build(tmp_path, config.replace(right, wrong))).kernel()


def test_a_module_of_its_own_that_was_built_again_makes_another_kernel(
    x86, own_cache, tmp_path, monkeypatch
):
    monkeypatch.setattr(kbuild, "build_module", lambda _, to, *args: to.touch())  # no headers
    one = _invented_build(tmp_path, x86.config.read_text().replace("DUMMY=y", "DUMMY=m"))
    (module := tmp_path / "drivers/net/dummy.ko").parent.mkdir(parents=True)
    (tmp_path / "modules.order").write_text("drivers/net/dummy.o\n")
    for content in (x86.module.read_bytes(), x86.module.read_bytes() + b"more"):
        module.write_bytes(content)
        assert Icount().locate(one).kernel().loads[0].read_bytes() == content


def test_a_folder_with_no_kernel_a_patch_and_the_wrong_engine_are_refused(own_cache, tmp_path):
    with pytest.raises(InputError, match="no kernel was built"):
        Icount().locate(spec.parse(f"built:{tmp_path}"))
    for one in (_invented_build(tmp_path, ""), spec.parse("debian-image:6.12")):
        with pytest.raises(InputError, match="uml engine cannot boot"):
            Uml().locate(one)
    with pytest.raises(InputError, match="takes no patch or config"):
        Icount().locate(spec.parse("debian-image:6.12,CONFIG_SMP=n"))
    assert not own_cache.exists()


@pytest.mark.slow
@pytest.mark.build_tree
def test_a_tree_that_was_built_in_place_with_no_modules_is_measured(uml, built_with_o, tmp_path):
    """The tree is prepared in place. Its image, the long part, is copied from a build with O=."""
    built, tree = built_with_o("um"), tmp_path / "linux"
    tree.mkdir()
    command("tar", "--strip-components=1", "-xf", debian.tarball("6.12"), cwd=tree)
    shutil.copy(uml.config, tree / ".config")
    make = ["make", f"-j{os.cpu_count()}", "ARCH=um", "olddefconfig", "modules_prepare"]
    command(*make, cwd=tree, env={"PATH": os.environ["PATH"]}, timeout=3000)
    for name in ("linux", "vmlinux.symvers"):
        shutil.copy(built / name, tree)
    before = _stamps(tree)
    kbench("run", *SMALL, "--engine", "uml", "--kernel", f"built:{tree}", "-o", tmp_path / "run")
    assert len(rows(tmp_path / "run", metric="lookup")) == 2
    assert _stamps(tree) == before


@pytest.mark.slow
@needs_debian
def test_debians_own_kernel_is_measured_with_its_modules_and_captioned_as_debians(tmp_path):
    (tmp_path / "vrf.toml").write_text("sizes = 100\nvrfs = 2\nin_vrf = true")
    options = ["--engine", "icount", "--kernel", "debian-image:6.12", "-o", tmp_path / "run"]
    done = kbench("run", tmp_path / "vrf.toml", *options)
    assert "Debian's config, SMP" in " ".join(done.stdout.split())
    assert len(rows(tmp_path / "run", metric="lookup")) == 2


@pytest.mark.slow
@needs_debian
@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
@pytest.mark.build_tree
def test_clang_builds_a_distributions_whole_config(tmp_path):
    (config,) = debian.image("6.12").glob("boot/config-*")
    options = ["--engine", "icount", "--kernel", f"config={config},cc=clang", "-o", tmp_path]
    done = kbench("run", *SMALL, *options, timeout=10_000)
    print(done.stderr)
    assert "building the module" not in done.stderr
    (kernel,) = json.loads((tmp_path / "manifest.json").read_text())["kernels"]
    assert ("clang" in kernel["compiler"], kernel["config"]) == (True, config.name)
    assert len(rows(tmp_path, metric="lookup")) == 2
