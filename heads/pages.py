"""Reports that draw charts."""

import os
from typing import Any

from ..queries import pages


def write_page(
    package: str | None, path: str | os.PathLike[str], form: str = "report.html", /, **values: Any
) -> None:
    """Fills in a package's template, which can also use `plots` and `head`."""
    plots = pages.template(__package__, "charts.html").module
    pages.write_page(package, path, form, plots=plots, **values)
