"""Exercise sheets, their keys, and feedback on answers."""

from karush.teaching.exercises.sheets import Feedback, Key, Sheet, exercise

__all__ = ["Feedback", "Key", "Sheet", "exercise"]
