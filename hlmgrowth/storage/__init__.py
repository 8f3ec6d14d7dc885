"""Models and fits as plain state: dicts, lists, builtins and NumPy arrays.

The keys written here are the saved format. If an attribute is renamed, its key must stay.
"""

from typing import Any

State = dict[str, Any]
