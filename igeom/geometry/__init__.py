"""Divergences and the geometry that follows from the metric."""
