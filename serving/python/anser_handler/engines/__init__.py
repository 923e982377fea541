"""One module for each engine. Its `load(file, on_gpu)` returns an object like a user's `Model`."""
