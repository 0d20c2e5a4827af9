"""Newton, sums, special functions and small linear algebra. Knows no statistics."""
