"""Conjugate priors, for any family."""
