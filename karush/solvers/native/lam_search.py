"""The search for the lam at which the slack equals a budget, from approximate values of the slack."""

import math

MAX_LOG_STEP = math.log(10)


class LamSearch:
    """The secant method in log(lam), safeguarded by bisection. The excess of slack falls as lam rises."""

    def __init__(self) -> None:
        self.previous: tuple[float, float] | None = None
        self.low = 0.0
        self.high = math.inf

    def estimate_factor(self, lam: float, excess: float) -> float:
        """The factor from `lam`, where the slack exceeds the budget by `excess`, to the next trial."""
        if not abs(excess) > 0:
            return 1.0
        step = math.copysign(MAX_LOG_STEP / 2, excess)
        if self.previous:
            previous_lam, previous_excess = self.previous
            distance = math.log(lam / previous_lam)
            is_falling = distance * (excess - previous_excess) < 0
            step = excess * distance / (previous_excess - excess) if is_falling else 2 * step
        self.previous = (lam, excess)
        self.low, self.high = (lam, self.high) if excess > 0 else (self.low, lam)
        factor = math.exp(min(max(step, -MAX_LOG_STEP), MAX_LOG_STEP))
        is_inside = self.low <= lam * factor <= self.high
        return factor if is_inside else math.sqrt(self.low / lam * self.high / lam)
