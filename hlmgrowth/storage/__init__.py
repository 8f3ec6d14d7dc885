"""Models and fits as plain state: dicts, lists, builtins and NumPy arrays.

The keys written here are the saved format. Each is spelt out, so that renaming an attribute
cannot change a file.
"""

from typing import Any

State = dict[str, Any]
