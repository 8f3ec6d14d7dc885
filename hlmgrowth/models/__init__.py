"""The model classes. They check arguments and delegate, and hold no mathematics."""
