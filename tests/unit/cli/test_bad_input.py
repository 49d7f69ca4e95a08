"""Bad input shows before any build, with status 2."""

import os

import pytest

from running import kbench


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("ipv4-32 --sizes 3M --density 0.001", "Ask for 2,147,000 at most"),
        ("levels --routes loopback.txt", "no IPv4 route of the 1 from loopback.txt can be"),
        ("ipv6-full --routes multicast.txt", "no IPv6 route of the 1 from multicast.txt can be"),
        ("large.toml", "large.toml: loopback.txt has 1 IPv4 routes, fewer than 1,000"),
        ("ipv6-128 -o large.toml/run", "large.toml is not a folder"),
        ('ipv6-128 --kernel append=a="b', "opens a quote"),
        ("ipv6-128 KBENCH_TIMEOUT=soon", "not a number"),
        ("ipv6-128 TMPDIR=a,b", "cannot carry the path"),
    ],
)
def test_nothing_is_downloaded_or_built(own_cache, tmp_path, words, cause):
    (tmp_path / "loopback.txt").write_text("127.0.0.0/8\n")
    (tmp_path / "multicast.txt").write_text("ff00::/8\n")
    (tmp_path / "large.toml").write_text('routes = "loopback.txt"\nsizes = 1000')
    (tmp_path / "a,b").mkdir()
    env = dict(word.split("=") for word in words.split() if word[0].isupper() and "=" in word)
    args = [word for word in words.split() if word.partition("=")[0] not in env]
    done = kbench("run", "--engine", "uml", *args, cwd=tmp_path, env=os.environ | env, status=2)
    assert cause in done.stderr
    assert not own_cache.exists()


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("nowhere", "no such file"),
        ("linux,patch=linux/Kconfig", "does not apply"),
        ("linux,CONFIG_NONE=n", "no option CONFIG_NONE"),
    ],
)
def test_a_mistake_in_the_second_kernel_shows_before_the_first_is_built(
    own_cache, tmp_path, second, cause
):
    (tmp_path / "linux/net").mkdir(parents=True)
    for name in ("Kbuild", "Kconfig", "Makefile", "net/Kconfig"):
        (tmp_path / "linux" / name).write_text("config A\n")
    kernels = ["--kernel", "linux", "--kernel", second]
    done = kbench("run", "ipv6-128", "--engine", "uml", *kernels, cwd=tmp_path, status=2)
    assert cause in done.stderr
    assert "Building" not in done.stderr
