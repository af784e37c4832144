"""Side-by-side timings of karush and its peers."""
