"""Other estimators of a model's fixed effects, and corrections to them."""
