"""What needs only a metric: curvature, and the solvers for geodesics."""
