"""The arguments of `ks.audit` in a JSON object, such as the output of `karush solve --json`."""

from collections.abc import Mapping
from typing import Any

from karush.display.symbol_sets import W_NAMES

ANSWER_KEYS = ("alpha", "beta", "beta0", "rho", "coefficients", "support")


def select_answer(saved: Mapping[str, Any], row_count: int) -> dict[str, Any]:
    """The values under the names of either notation, in any letter case."""
    values = {key.lower(): value for key, value in saved.items()}
    answer = {name: values.get(name, values.get(W_NAMES.get(name, name))) for name in ANSWER_KEYS}
    answer = {name: value for name, value in answer.items() if value is not None}
    if "coefficient" in values:  # the column of a regression's Solution, whose alpha lacks the signs
        answer.pop("alpha", None)
        answer["coefficients"] = values["coefficient"]
    multipliers = answer.get("alpha", answer.get("coefficients"))
    if isinstance(multipliers, list) and len(multipliers) == row_count and "coefficients" not in values:
        answer.pop("support", None)
    if isinstance(beta0 := answer.get("beta0"), list) and len(beta0) > 2:
        answer.pop("alpha", None)  # with many classes it is only a summary of each row's multipliers
    return answer
