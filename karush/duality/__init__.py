"""The checker: KKT conditions, bounds and recovery, as pure functions of a problem and a point."""
