"""Recipes for tables and sparse rows. Their models hold the feature engineering too."""
