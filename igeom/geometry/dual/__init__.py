"""What needs a potential: divergences, centroids, projections, and cheaper tensors."""
