"""The dual function and the optimal value of a CVXPY problem, along one constraint."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes

if TYPE_CHECKING:
    import cvxpy as cp


def dual_function(
    problem: cp.Problem,
    constraint: cp.Constraint | str | int,
    *,
    entry: int | tuple[int, ...] | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the dual function of one constraint against the optimal value p*.

    For the constraint c(x) ≤ 0 it is g(λ) = inf f(x) + λ·c(x), over the x that satisfy all other
    constraints. For a maximisation it is sup f(x) − λ·c(x). Where it is infinite, the plot is hatched.

    Parameters
    ----------
    problem : cvxpy.Problem
        A continuous DCP problem with an optimum. It need not be solved, and is left as it was.
    constraint : cvxpy.Constraint, str or int
        An equality or inequality: the object, its label, or its index in ``problem.constraints``.
    entry : int or tuple of int, optional
        The index of one entry, which a vector or matrix constraint requires.
    limits : pair of float, optional
        The range of the multiplier; by default one around its optimal value.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `constraint` and `entry` select no scalar equality or inequality, `limits` is no increasing
        pair, or no optimum of `problem` was found.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> x = cp.Variable(name="x")
    >>> problem = cp.Problem(cp.Minimize(cp.square(x)), [x >= 1])
    >>> ks.plots.dual_function(problem, 0, ax=Figure().add_subplot()).get_title()
    'Dual function of x ≥ 1'
    """
    from karush.plots.problem import curves  # imports CVXPY, which is slow

    return curves.draw_dual_function(curves.SelectedEntry(problem, constraint, entry), limits, ax)


def sensitivity(
    problem: cp.Problem,
    constraint: cp.Constraint | str | int,
    *,
    entry: int | tuple[int, ...] | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the optimal value p*(u) as u is added to a constraint's right-hand side.

    The title shows the perturbed constraint. The line through p*(0) has the shadow price as its slope, and
    is the tangent wherever p*(u) has one. Where the problem is infeasible, the plot is hatched.

    Parameters
    ----------
    problem : cvxpy.Problem
        A continuous DCP problem with an optimum. It need not be solved, and is left as it was.
    constraint : cvxpy.Constraint, str or int
        An equality or inequality: the object, its label, or its index in ``problem.constraints``.
    entry : int or tuple of int, optional
        The index of one entry, which a vector or matrix constraint requires.
    limits : pair of float, optional
        The range of u; by default one of the size of the constraint's terms.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `constraint` and `entry` select no scalar equality or inequality, `limits` is no increasing
        pair, or no optimum of `problem` was found.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> x = cp.Variable(name="x")
    >>> problem = cp.Problem(cp.Minimize(cp.square(x)), [x >= 1])
    >>> ks.plots.sensitivity(problem, 0, ax=Figure().add_subplot()).get_title()
    'Optimal value with x ≥ 1 + u'
    """
    from karush.plots.problem import curves  # imports CVXPY, which is slow

    return curves.draw_sensitivity(curves.SelectedEntry(problem, constraint, entry), limits, ax)
