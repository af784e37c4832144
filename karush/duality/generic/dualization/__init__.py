"""The Lagrange dual of any continuous DCP problem. Nothing here calls a solver."""
