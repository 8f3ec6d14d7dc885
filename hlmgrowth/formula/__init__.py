"""From formulas and a table to a `Design`: numbers for the engine, and their names."""
