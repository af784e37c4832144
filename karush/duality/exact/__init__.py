"""The exact checker: SVM problems and their KKT conditions in rational arithmetic."""
