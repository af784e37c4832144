"""Time solvers to a verified gap: the specification, the workers that measure it, and the stored rows."""
