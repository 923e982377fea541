"""Training recipes: each reads a data file, reports held-out metrics and writes a servable model."""
