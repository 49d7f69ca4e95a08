"""One figure as measured on two kernels or in two cases, and the verdict on the difference."""

import math
from dataclasses import dataclass

from kbench.results import metrics
from kbench.results.metrics import Metric
from kbench.results.rows import Row

SAME, UNJUDGED = "no significant change", "no verdict"


@dataclass(eq=False)
class Change:
    """One figure before and after. Bounds and `smallest` are fractions: 0.05 is 5% more."""

    base: Row
    row: Row
    before: float
    after: float
    pairs: int = 0  # how many pairs of boots were compared
    low: float | None = None  # with `high`, the 95% interval of a change in a time
    high: float | None = None
    p_value: float | None = None
    smallest: float | None = None  # the smallest change that would have been detected
    noise: float = 0  # a count or a size that moves by no more than this has not changed
    verdict: str = UNJUDGED
    obstacle: str = ""  # why there is no verdict
    below_threshold: bool = False  # it is under the threshold, and so does not set the exit status

    @property
    def metric(self) -> Metric:
        return metrics.find(self.row.metric)

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def change(self) -> float:
        """Return the relative change, which is infinite for a figure that was zero."""
        if self.before:
            return (
                self.after / self.before - 1 if self.before > 0 else -self.difference / self.before
            )
        return math.copysign(math.inf, self.difference) if self.difference else 0

    @property
    def differs(self) -> bool:
        """Return whether the two figures lie further apart than noise can put them."""
        return self.verdict not in (SAME, UNJUDGED)

    @property
    def changed(self) -> bool:
        """Return whether the difference is more than noise, and also reaches the threshold."""
        return self.differs and not self.below_threshold

    @property
    def is_dearer(self) -> bool:
        """Return whether the figure moved the bad way by more than noise, however slightly."""
        direction = self.metric.direction
        return bool(direction and self.differs and (self.difference > 0) == direction.rise_is_worse)

    @property
    def worse(self) -> bool:
        return self.changed and self.is_dearer

    def decide(self, beyond_noise: bool, threshold: float) -> None:
        """Set the verdict. Code layout alone moves a time, so under the threshold it is SAME."""
        direction = self.metric.direction_in(self.row.unit)
        self.below_threshold = abs(self.change) < threshold
        may_be_layout = self.below_threshold and metrics.is_timed(self.row.unit)
        if direction and beyond_noise and self.difference and not may_be_layout:
            self.verdict = direction.rise if self.difference > 0 else direction.fall
        else:
            self.verdict = SAME
