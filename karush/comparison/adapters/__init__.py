"""One adapter for each kind of solver. It goes from a request to an answer and a claim."""
