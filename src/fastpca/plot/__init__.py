"""Pictures of a fitted model, drawn with Matplotlib. Each takes a `fastpca.PCA` or a `fastpca.sklearn.PCA`."""

from fastpca.plot._biplot import biplot
from fastpca.plot._components import loadings, scree
from fastpca.plot._monitoring import contributions, control_chart

__all__ = ["biplot", "contributions", "control_chart", "loadings", "scree"]
