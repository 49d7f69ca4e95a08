"""What the answer check forgives beside a writer. A race cannot be ordered, so these are files."""

import numpy as np
import pytest

from kbench.engines.uml import Uml
from kbench.errors import LabError
from kbench.network import gateways
from kbench.routes import lpm
from support import first_job

HIT, LENGTH = 16, 17  # bytes of struct kb_answer, after its gateway


def _check(folder, churn, name, count, byte, wrong):
    """Right answers, but for one byte in `count` of them."""
    job = first_job(folder, f'family = "ipv6"\nsizes = 1000\nchurn = {churn}', Uml(), cpus=2)
    pool = gateways.pool(job.routes.family, job.point.setup)
    hops = gateways.next_hops(job.routes, job.point.setup)
    for file, destinations in (("cover", "cover"), ("0", job.lookups[0].destinations)):
        found = job._expected[destinations].found
        answers = np.column_stack([pool[hops[found]], found != lpm.MISS, job.routes.lengths[found]])
        if file == name:
            steady = np.flatnonzero((found != lpm.MISS) & ~np.isin(found, job._churned))
            answers[steady[:count], byte] = wrong
        answers.astype(np.uint8).tofile(folder / f"{file}.answers")
    return job.check_answers(folder, [{}])


@pytest.mark.parametrize(("byte", "wrong"), [(HIT, 0), (LENGTH, 1)], ids=["none", "shorter"])
def test_one_oversight_in_1000_beside_a_writer_is_a_warning(tmp_path, capsys, byte, wrong):
    assert _check(tmp_path, 1000, "0", 100, byte, wrong)
    assert "100 of the lookups overlooked a route" in capsys.readouterr().err


def test_right_answers_bring_no_warning(tmp_path, capsys):
    assert _check(tmp_path, 1000, "0", 0, HIT, 0)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("churn", "name", "count", "byte", "wrong"),
    [
        pytest.param(1000, "0", 101, HIT, 0, id="too many"),
        pytest.param(1000, "0", 1, LENGTH, 128, id="a longer route"),
        pytest.param(1000, "0", 1, 0, 0x20, id="another gateway"),
        pytest.param(1000, "cover", 1, HIT, 0, id="before the writer starts"),
        pytest.param(0, "0", 1, HIT, 0, id="an idle writer"),
    ],
)
def test_anything_else_fails_the_point(tmp_path, churn, name, count, byte, wrong):
    with pytest.raises(LabError, match=f"wrong answers: {count} of"):
        _check(tmp_path, churn, name, count, byte, wrong)
