"""Pictures, on matplotlib. Each function takes `ax`, or makes one, and returns it."""

from igeom.plot.geometry import ball, curvature, ellipses, entropy, geodesics

__all__ = ["ball", "curvature", "ellipses", "entropy", "geodesics"]
