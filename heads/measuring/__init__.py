"""Folds, metrics and their intervals, on plain arrays."""
