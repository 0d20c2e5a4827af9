"""Families that are known only through draws of their statistics."""
