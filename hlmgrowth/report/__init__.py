"""Labelled values as text, HTML and LaTeX."""
