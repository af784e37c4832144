"""An evaluator for the formulas of an explanation, independent of the code that writes them.

A value has the axes (i, j, feature), so products broadcast and Σ sums over the first two.
"""

import re
import unicodedata
from itertools import pairwise

import numpy as np

INDEX = "[ᵢⱼ₀-₉]+"
POINT = rf"φ\(x{INDEX}\)|x{INDEX}"
TOKEN = re.compile(
    rf"ΣᵢΣⱼ|xᵢᵀxⱼ|K\(xᵢ, xⱼ\)|f\(xᵢ\)|‖β‖[²₁]|βᵀ(?:{POINT})|{POINT}|[0-9.]+(?:e[-+][0-9]+)?|\S(?:{INDEX})?\*?"
)
RELATIONS = {"=": np.abs, "≤": np.positive, "≥": np.negative}  # the violation, from left − right


class Evaluator:
    def __init__(self, values, rows):
        """`values` maps a symbol to a scalar, or to an array with an entry for each data point."""
        self.values = values
        self.rows = rows

    def evaluate(self, formula):
        self.tokens = TOKEN.findall(formula)[::-1]
        value = self.parse_sum()
        assert not self.tokens, formula
        return value

    def measure_violation(self, chain):
        """The largest violation in a chain such as 0 ≤ αᵢ ≤ λ, relative to 1 plus its magnitude."""
        parts = re.split(" ([=≤≥]) ", chain)
        assert len(parts) > 1, chain
        sides = pairwise(map(self.evaluate, parts[::2]))
        return max(
            np.max(RELATIONS[relation](left - right) / (1 + np.abs(left)))
            for relation, (left, right) in zip(parts[1::2], sides, strict=True)
        )

    def accept_token(self, *choices):
        return self.tokens.pop() if self.tokens and self.tokens[-1] in choices else None

    def parse_sum(self):
        value = 0
        sign = self.accept_token("−") or "+"
        while sign:
            value = value + (1 if sign == "+" else -1) * self.parse_product()
            sign = self.accept_token("+", "−")
        return value

    def parse_product(self):
        value = 1
        while self.tokens and self.tokens[-1] not in ("+", "−", ")", ","):
            exponent = -1 if self.accept_token("·", "/") == "/" else 1
            if self.accept_token("Σ", "ΣᵢΣⱼ"):
                return value * self.parse_product().sum(axis=(0, 1), keepdims=True)
            value = value * self.parse_factor(exponent)
        return value

    def parse_factor(self, exponent):
        if self.accept_token("("):
            entries = [self.parse_sum()]
            while self.accept_token(","):
                entries.append(self.parse_sum())
            assert self.accept_token(")")
            value = entries[0] if len(entries) == 1 else np.array(entries)
        else:
            value = self.get_value(self.tokens.pop())
        return value ** (exponent * (2 if self.accept_token("²") else 1))

    def get_value(self, token):
        if token in self.values:
            return self.values[token]
        if token[0] in "0123456789":
            return float(token)
        if token in ("xᵢᵀxⱼ", "K(xᵢ, xⱼ)"):
            return (self.get_value("xᵢ") * self.get_value("xⱼ")).sum(axis=-1, keepdims=True)
        (index,) = re.findall(INDEX, token)
        array = self.values[re.sub(r"φ\(x\)", "x", token.replace(index, ""))]
        array = np.reshape(array, (len(array), -1))
        if index in "ᵢⱼ":
            return np.expand_dims(array[self.rows], 1 if index == "ᵢ" else 0)
        return array[int(unicodedata.normalize("NFKD", index))]
