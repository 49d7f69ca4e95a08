"""A kernel that is already built. Only the module is compiled, and nothing is written there."""

import functools
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from xopen import xopen

from kbench.errors import InputError, LabError
from kbench.host import paths, process
from kbench.host.packages import which
from kbench.host.paths import digest
from kbench.kernel import kbuild, kconfig, sources
from kbench.kernel.image import Kernel, store_sizes
from kbench.kernel.ready import Parts
from kbench.kernel.spec import Spec
from kbench.kernel.workspace import Workspace

# What a lab loads where the kernel has it as a module, by its option.
_LOADED = {
    "CONFIG_VIRTIO_PCI": "virtio_pci",
    "CONFIG_NET_9P": "9pnet",
    "CONFIG_NET_9P_VIRTIO": "9pnet_virtio",
    "CONFIG_9P_FS": "9p",
    "CONFIG_HOSTFS": "hostfs",
    "CONFIG_UNIX": "unix",
    "CONFIG_IPV6": "ipv6",
    "CONFIG_DUMMY": "dummy",
    "CONFIG_NET_VRF": "vrf",
}
_NO_MODULE = "Run `make modules` for it, or name a source for kbench to build."
# The modules whose names do not follow from those of their options.
_MODULES = {
    "CONFIG_VLAN_8021Q": "8021q",
    "CONFIG_MPLS_ROUTING": "mpls_router",
    "CONFIG_NET_IPGRE": "ip_gre",
    "CONFIG_IPV6_GRE": "ip6_gre",
    "CONFIG_IPV6_TUNNEL": "ip6_tunnel",
    "CONFIG_IPV6_SIT": "sit",
    "CONFIG_INET_ESP": "esp4",
    "CONFIG_INET6_ESP": "esp6",
    "CONFIG_NET_KEY": "af_key",
    "CONFIG_PACKET": "af_packet",
    "CONFIG_IP_NF_IPTABLES": "ip_tables",
    "CONFIG_NETFILTER_NETLINK": "nfnetlink",
    "CONFIG_NF_CT_NETLINK": "nf_conntrack_netlink",
    "CONFIG_NFT_NAT": "nft_nat nft_chain_nat",
    "CONFIG_NFT_REJECT": "nft_reject nft_reject_ipv4 nft_reject_ipv6 nft_reject_inet",
    "CONFIG_NFT_LOG": "nft_log nf_log_syslog",
    "CONFIG_NETFILTER_NETLINK_QUEUE": "nfnetlink_queue",
    "CONFIG_NETFILTER_NETLINK_LOG": "nfnetlink_log",
    "CONFIG_NETFILTER_XTABLES": "x_tables xt_tcpudp",
    "CONFIG_NF_TABLES_BRIDGE": "nf_tables",
    "CONFIG_IP_NF_IPTABLES_LEGACY": "ip_tables",
    "CONFIG_IP6_NF_IPTABLES": "ip6_tables",
    "CONFIG_IP6_NF_IPTABLES_LEGACY": "ip6_tables",
}
# How the others follow: the first of these patterns that an option's name fits gives its module.
_NAMING = [
    (r"NETFILTER_XT_TARGET_(\w+)", "xt_{upper}"),
    (r"NETFILTER_XT_(?:MATCH_)?(\w+)", "xt_{lower}"),
    (r"IP_NF_TARGET_(\w+)", "ipt_{upper}"),
    (r"IP_NF_MATCH_(\w+)", "ipt_{lower}"),
    (r"IP_NF_(\w+)", "iptable_{lower}"),
    (r"IP6_NF_TARGET_(\w+)", "ip6t_{upper}"),
    (r"IP6_NF_MATCH_(\w+)", "ip6t_{lower}"),
    (r"IP6_NF_(\w+)", "ip6table_{lower}"),
    (r"(?:NET_)?(\w+)", "{lower}"),
]


def modules_of(option: str) -> list[str]:
    if named := (_LOADED | _MODULES).get(option):
        return named.split()
    fits = ((re.fullmatch(f"CONFIG_{pattern}", option), form) for pattern, form in _NAMING)
    return next([form.format(upper=it[1], lower=it[1].lower())] for it, form in fits if it)


def require_bootable(parts: Parts) -> None:
    if not parts.image.exists():
        raise LabError(f"there is no {parts.image}", "Install the kernel's image, or name another.")
    if not os.access(parts.image, os.R_OK):
        raise LabError(f"only root can read {parts.image}", f"sudo chmod +r {parts.image}")
    if lacking := kconfig.lacking(parts.options, parts.arch, _LOADED, parts.source):
        raise InputError(
            f"a lab needs what {parts.name} lacks: {', '.join(lacking)}",
            "Build it with those. Of a distribution's kernels, take the generic one.",
        )


def modules(parts: Parts, names: list[str], if_there: Iterable[str] = ()) -> list[Path]:
    """Return the files of these modules, each after those that it depends on."""
    order = parts.modules / "modules.order"
    listed = map(Path, order.read_text().split() if order.exists() else ())
    places = {path.stem.replace("-", "_"): parts.modules / path for path in listed}
    files: dict[str, Path] = {}

    def add(name: str) -> None:
        place = places.get(name := name.replace("-", "_"))
        if not (file := place and min(place.parent.glob(f"{place.stem}.ko*"), default=None)):
            raise InputError(f"{parts.name} lacks its module {name}", _NO_MODULE)
        if name not in files:
            needs = process.output([which("modinfo") or "modinfo", "--field=depends", file])
            # libcrc32c asks for its algorithm by an alias, and so does not depend on it.
            if name == "libcrc32c" and "crc32c_generic" in places:
                needs += ",crc32c_generic"
            for other in needs.replace(",", " ").split():
                add(other)
            files[name] = file

    for name in (*names, *(name for name in if_there if name in places)):
        add(name)
    return list(files.values())


class Prebuilt:
    """A built kernel, with `Build`'s interface. If it is `booted`, it is copied into the cache."""

    def __init__(self, spec: Spec, parts: Parts, booted: bool = True) -> None:
        self._spec, self._parts, self._booted = spec, parts, booted
        self._options = parts.options
        by_clang = self._options.get("CONFIG_CC_IS_CLANG") == "y"
        self._cc = "clang" if by_clang and spec.cc == Spec.cc else spec.cc
        self.label = spec.named_after(parts.name)

    def check(self) -> None:
        sources.compiler_version(self._cc)
        if self._booted:
            require_bootable(self._parts)
        if lacking := [n for n in self._spec.needs if self._options.get(n) not in ("y", "m")]:
            cause = f"the scenario needs what {self._parts.name} lacks: {', '.join(lacking)}"
            raise InputError(cause, "Name another kernel, or a source for kbench to build.")

    def _make_args(self) -> list[str]:
        folder = self._parts.headers
        # BTF would need pahole and the kernel's vmlinux, which headers lack.
        args = ["-C", str(folder), "CONFIG_DEBUG_INFO_BTF_MODULES="]
        args += ["ARCH=um"] if self._parts.arch == "um" else []
        args += ["LLVM=1"] if self._options.get("CONFIG_LD_IS_LLD") == "y" else []
        # An installed kernel's headers bring the compiler that they name. Others may not.
        default_cc = self._cc == Spec.cc and self._parts.name == self._parts.release
        args += [] if default_cc else [f"CC={self._cc}"]
        if not (folder / "Module.symvers").exists():  # as after `make bzImage` alone
            args += [f"KBUILD_EXTRA_SYMBOLS={folder}/vmlinux.symvers"]
        return args

    @functools.cached_property
    def _loaded(self) -> list[Path]:
        """A router gets all that the kernel has of what it may need. Its lab names what is not."""

        def names(options: Iterable[str]) -> list[str]:
            modular = (option for option in options if self._options.get(option) == "m")
            return [name for option in modular for name in modules_of(option)]

        for_routers = kconfig.router_options() if self._spec.is_router else []
        return modules(self._parts, names([*_LOADED, *self._spec.needs]), names(for_routers))

    def _store(self, entry: Path) -> None:
        with paths.staged(entry) as partial:
            partial.mkdir()
            (partial / "config").write_text(kconfig.text_of(self._options))
            if self._booted:
                shutil.copy(self._parts.image, partial / "image")
                store_sizes(self._parts.headers / "vmlinux", partial)
                for number, file in enumerate(self._loaded):
                    with xopen(file, "rb", threads=0) as module:
                        name = f"{number:03}-{file.name.partition('.')[0]}.ko"
                        (partial / name).write_bytes(module.read())
            kbuild.build_module(self.label, partial / "kbench.ko", *self._make_args())

    def kernel(self) -> Kernel:
        self.check()
        parts = self._parts
        files = [parts.headers / "Module.symvers"]
        files += [parts.image, *self._loaded] if self._booted else []
        key = digest(
            parts.release, repr(self._options), *(f.read_bytes() for f in files if f.exists())
        )
        build = digest(kbuild.module_digest(), sources.compiler_version(self._cc))
        entry = paths.cache("modules", f"{key}-{build}")
        with Workspace(key).locked(f"building the module for {self.label}"):
            if not entry.exists():
                self._store(entry)
        os.utime(entry)  # when it was last used, for `kbench cache`
        return Kernel(
            label=self.label,
            key=key,
            release=parts.release,
            commit=parts.origin,
            compiler=parts.compiler,
            changes=self._spec.changes,
            append=self._spec.append,
            config_name=parts.config_name,
            config=entry / "config",
            image=entry / "image",
            module=entry / "kbench.ko",
            headers=parts.headers,
            loads=tuple(sorted(entry.glob("[0-9]*.ko"))),
        )
