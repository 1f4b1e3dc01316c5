"""SciPy's L-BFGS-B, kept from fighting NumPy for the cores."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, **given: Any
) -> np.ndarray:
    """The point with the least loss. `objective` gives a point's loss and its gradient."""
    from scipy.optimize import minimize

    with _blas_of_scipy().limit(limits=1):
        return minimize(objective, start, jac=True, method="L-BFGS-B", **given).x


@cache
def _blas_of_scipy() -> Any:
    """Its wheel has its own, whose idle threads spin while the objective runs on NumPy's."""
    from threadpoolctl import ThreadpoolController

    loaded = ThreadpoolController()
    paths = (library["filepath"] for library in loaded.info())
    return loaded.select(filepath=[path for path in paths if "scipy.libs" in path])
