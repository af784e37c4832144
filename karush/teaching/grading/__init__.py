"""Grade a directory of submissions against one assignment."""

from karush.teaching.grading.api import grade
from karush.teaching.grading.results import Grade, Grades

__all__ = ["Grade", "Grades", "grade"]
