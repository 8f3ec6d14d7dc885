"""Design-based estimates without random effects."""

from hlmgrowth.survey.regression import glm, mean, ols
from hlmgrowth.survey.statistic import replicate

__all__ = ["glm", "mean", "ols", "replicate"]
