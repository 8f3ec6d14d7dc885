"""The errors and warnings that users see."""

import importlib
import os
import sys
import warnings
from types import ModuleType

from statsmodels.tools import sm_exceptions


class SpecificationError(ValueError):
    """The model or an option is wrongly written, or asks for something that is not offered."""


class DataError(ValueError):
    """The data cannot be used as they are, or cannot support the model."""


class ConvergenceWarning(sm_exceptions.ConvergenceWarning):
    """A fit stopped short of the optimum."""


class QuadratureWarning(UserWarning):
    """More quadrature points would change the estimates."""


class DataWarning(UserWarning):
    """A result was computed, but some of the data were not used as the caller may expect."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the first caller outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def optional(module: str, extra: str, purpose: str) -> ModuleType:
    """Import what an extra installs, or say how to install that."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            f'{purpose} needs {module}. Install it with: pip install "hlmgrowth[{extra}]"'
        ) from None
