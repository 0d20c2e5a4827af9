"""The public functions of geometry. Their methods are in `riemannian` and `dual`."""
