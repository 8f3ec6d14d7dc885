"""Figures from labelled values. This imports matplotlib, so it is imported only to draw."""
