"""Keep steps that cannot stop midway within the deadline, from estimates of their duration."""

import math
from collections.abc import Callable
from functools import wraps
from weakref import WeakKeyDictionary

from karush.core.deadline import Deadline, get_active_deadline
from karush.core.interruptible import MAX_OVERRUN_SECONDS, run_interruptibly
from karush.core.threads import get_thread_count
from karush.duality.families import Family
from karush.kernels.spaces import FeatureSpace, Space

FLOPS_PER_SECOND = 3e10
NEGLIGIBLE_FLOPS = 1e9


def reserve_time(deadline: Deadline, seconds: float) -> bool:
    """Whether work of this duration can end in time. If not, the deadline expires now."""
    remaining = deadline.remaining
    if 0 < remaining < seconds - MAX_OVERRUN_SECONDS:
        deadline.start -= remaining
    return not deadline.expired


def require_time(flops: float) -> None:
    """Raise TimeoutError if this many parallel operations cannot end before the active deadline."""
    seconds = flops / FLOPS_PER_SECOND / get_thread_count()
    if flops > NEGLIGIBLE_FLOPS and not reserve_time(get_active_deadline(), seconds):
        raise TimeoutError


def run_factorization[T](function: Callable[..., T], *args: object, flops: float) -> T:
    """`function(*args)`, in a worker process if it would delay Ctrl-C or overrun the active deadline."""
    if flops <= NEGLIGIBLE_FLOPS:
        return function(*args)
    return run_interruptibly(function, *args, estimated_seconds=flops / FLOPS_PER_SECOND)


def estimate_product_seconds(space: Space, nonzero_count: float = math.inf, count: int = 1) -> float:
    """The duration of `count` products K·c, of which the final certificate needs one or two."""
    if isinstance(space, FeatureSpace):
        return 1e-9 * count * space.Phi.size
    return 1e-9 * space.gram.estimate_product_cost(nonzero_count, count) / get_thread_count()


def cache_per_family[T](search: Callable[..., T]) -> Callable[..., T]:
    """Remember `search(family, deadline, ...)` while the family lives, unless the deadline cut it short."""
    results: WeakKeyDictionary[Family, T] = WeakKeyDictionary()

    @wraps(search)
    def get_result(family: Family, deadline: Deadline, *args: object) -> T:
        if family in results:
            return results[family]
        result = search(family, deadline, *args)
        if not deadline.expired:
            results[family] = result
        return result

    return get_result
