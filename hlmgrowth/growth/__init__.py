"""What Bryk & Raudenbush read from a fit: reliability, heterogeneity and individual growth."""
