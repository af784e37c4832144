"""A problem inside a worker process: it gives each run new inputs, and judges the answer."""
