"""Data files and built-in data sets."""

from karush.io.built_in import BUILT_IN
from karush.io.reading import load, read
from karush.io.schema import Dataset, Schema

__all__ = ["BUILT_IN", "Dataset", "Schema", "load", "read"]
