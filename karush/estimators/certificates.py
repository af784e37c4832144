"""The certificates of a fit that solves several SVMs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from karush.display.result import Result, Table
from karush.duality.certificate import Certificate
from karush.duality.stationarity import StationarityCertificate


@dataclass(frozen=True, repr=False)
class PairCertificates(Result):
    """The certificates of a one-against-one or one-against-rest fit, as a sequence.

    Attributes
    ----------
    pairs : sequence of tuple
        The two labels of each pair of classes; the second is "rest" for one against the rest.
    certificates : sequence of Certificate
        The certificate of each pair.
    """

    pairs: Sequence[tuple[Any, Any]]
    certificates: Sequence[Certificate]

    def __len__(self) -> int:
        return len(self.certificates)

    def __getitem__(self, index: int) -> Certificate:
        return self.certificates[index]

    def __iter__(self) -> Iterator[Certificate]:
        return iter(self.certificates)

    @property
    def optimal(self) -> bool:
        """Whether every pair is certified optimal."""
        return all(certificate.optimal for certificate in self)

    @property
    def relative_gap(self) -> float:
        """The largest relative gap of any pair."""
        return max(certificate.relative_gap for certificate in self)

    @property
    def worst_residual(self) -> float:
        """The largest KKT residual of any pair."""
        return max(certificate.worst_residual for certificate in self)

    @property
    def lower(self) -> float:
        """A lower bound on the sum of the pairs' optimal values."""
        return sum(certificate.lower for certificate in self)

    @property
    def upper(self) -> float:
        """An upper bound on the sum of the pairs' optimal values."""
        return sum(certificate.upper for certificate in self)

    @property
    def notes(self) -> tuple[str, ...]:
        """The distinct notes of the pairs' certificates."""
        return tuple(dict.fromkeys(note for certificate in self for note in certificate.notes))

    def format_summary(self) -> str:
        counts = {
            "optimal": sum(certificate.optimal for certificate in self),
            "stationary": sum(isinstance(c, StationarityCertificate) and c.stationary for c in self),
        }
        verdicts = [f"{verdict} for {count}" for verdict, count in counts.items() if count] or [
            "optimal for 0"
        ]
        return f"{' and '.join(verdicts)} of {len(self)} pairs of classes"

    def get_summary_fields(self) -> dict[str, Any]:
        if self.lower == -math.inf:
            return {"notes": " ".join(self.notes)}
        return {
            "optimal": self.optimal,
            "lower": self.lower,
            "upper": self.upper,
            "relative_gap": self.relative_gap,
            "notes": " ".join(self.notes) or None,
        }

    def get_columns(self) -> Table:
        names = ("optimal", "lower", "upper", "relative_gap")
        return {"classes": self.pairs} | {name: [getattr(c, name) for c in self] for name in names}

    def get_printed_columns(self) -> Table:
        if self.lower == -math.inf and len(self) <= 10:
            return {"classes": self.pairs, "verdict": [c.format_summary().partition(":")[0] for c in self]}
        return self.get_columns() if len(self) <= 10 else {}

    def to_dict(self) -> dict[str, Any]:
        return {"optimal": self.optimal, **super().to_dict()}


def combine_certificates(
    pairs: Sequence[tuple[Any, Any]], certificates: Sequence[Certificate]
) -> Certificate | PairCertificates:
    return certificates[0] if len(certificates) == 1 else PairCertificates(pairs, certificates)
