"""Checks of single parameters, and the maps between the conventions for them."""

import math
from numbers import Real


def check_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, but it is {value!r}.")
    return float(value)


def positive(name: str, value: object, *, zero: bool = False, infinite: bool = False) -> float:
    """The value as a float, if it is above 0, or is 0 or infinite where that is allowed."""
    if infinite and isinstance(value, Real) and value == math.inf:
        return math.inf
    number = check_number(name, value)
    if number < 0 or (number == 0 and not zero):
        expected = "zero or positive" if zero else "positive"
        raise ValueError(f"{name} must be {expected}, but it is {value}.")
    return number


def check_fraction(name: str, value: object) -> float:
    if (number := positive(name, value)) > 1:
        raise ValueError(f"{name} is a fraction of the rows and must be at most 1, but it is {value}.")
    return number


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, but it is {value!r}.")
    return value.lower()


def ridge_from_lam(lam: float) -> float:
    """Return ridge = 1/(2·lam), for which loss + ridge·‖β‖² has the minimiser of ½‖β‖² + lam·loss.

    Parameters
    ----------
    lam : float
        The coefficient of the loss: positive, or inf.

    Returns
    -------
    float
        The coefficient of the penalty.

    Raises
    ------
    ValueError
        If lam is not positive.

    Examples
    --------
    >>> import karush as ks
    >>> ks.ridge_from_lam(2)
    0.25
    """
    return 1 / (2 * positive("lam", lam, infinite=True))


def lam_from_ridge(ridge: float) -> float:
    """Return lam = 1/(2·ridge), for which ½‖β‖² + lam·loss has the minimiser of loss + ridge·‖β‖².

    Parameters
    ----------
    ridge : float
        The coefficient of the penalty: zero or positive.

    Returns
    -------
    float
        The coefficient of the loss; inf for ridge = 0.

    Raises
    ------
    ValueError
        If ridge is negative.

    Examples
    --------
    >>> import karush as ks
    >>> ks.lam_from_ridge(0.25)
    2.0
    """
    return 1 / (2 * ridge) if positive("ridge", ridge, zero=True) else math.inf
