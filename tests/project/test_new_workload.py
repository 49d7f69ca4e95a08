"""The workload of docs/architecture.md is added as that page says, and gets all the rest."""

import os
import re
import shutil
import sys

from running import ROOT, command, svg_texts


def test_one_file_and_one_line_add_a_workload_that_loads_no_routes(x86, tmp_path):
    page = (ROOT / "docs/architecture.md").read_text()
    source, line = re.findall(r"```(?:python|text)\n(.*?)```", page, re.S)
    workloads = shutil.copytree(ROOT / "scripts", tmp_path / "scripts") / "kbench/workloads"
    for data in ("kbench_mod", "routes"):
        (tmp_path / data).symlink_to(ROOT / data)
    (workloads / "links.py").write_text(source)
    registry = workloads / "registry.py"
    registry.write_text(registry.read_text().replace("]\nWORKLOADS", f"{line}]\nWORKLOADS"))
    (tmp_path / "links.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.S)[1])

    def kbench(*words):
        env = os.environ | {"PYTHONPATH": str(tmp_path / "scripts")}
        return command(sys.executable, "-m", "kbench", *words, cwd=tmp_path, env=env).stdout

    kbench("run", "links.toml", "--engine", "icount", "--plot", "-o", "run")
    printed = kbench("show", "run", "--format", "csv")
    few, many = map(int, re.findall(r",link_create_instructions,(\d+),", printed))
    assert 8 < many / few < 20
    assert not re.search(",(lookup|memory|insert_instructions),", printed)
    assert "100" in svg_texts(tmp_path / "run/plots/ipv4-link-create.svg")
    verdict = kbench("compare", "run", "run", "--metric", "link_create")
    assert verdict.startswith("No worse: no figure changed.")
