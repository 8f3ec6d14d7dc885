"""The results classes. They label and delegate, and hold no mathematics."""
