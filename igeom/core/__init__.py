"""Families, points, Legendre duality, moments, the metric, results and errors."""
