"""Mixtures of the members of one family, by expectation and maximisation."""
