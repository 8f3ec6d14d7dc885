"""Steps of an analysis that involve several fits."""
