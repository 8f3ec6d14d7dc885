"""The methods of inference, by the names that `fit` takes."""

from hlmgrowth.inference.base import Inference
from hlmgrowth.inference.satterthwaite import Satterthwaite

DDF_METHODS: dict[str, type[Inference]] = {"satterthwaite": Satterthwaite, "normal": Inference}
COV_TYPES = ("model",)
