"""What every report shares: its style, its charts, and being written whole or not at all."""

import os
from importlib.resources import files
from typing import Any

from ...featurestore import HmfsError
from ...queries.output import check_destination, writing


def check_report(path: str | os.PathLike[str]) -> None:
    if check_destination(path).suffix.lower() not in (".html", ".htm"):
        raise HmfsError(f"the report is a web page, but its name is '{path}'. End it in .html.")


def write_page(
    package: str | None, path: str | os.PathLike[str], form: str = "report.html", /, **values: Any
) -> None:
    """Fills in a package's template, which can also use `plots` and `style`."""
    from jinja2 import Environment, StrictUndefined, Template

    pages = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )

    def template(package: str | None, name: str) -> Template:
        return pages.from_string((files(package or "") / name).read_text("utf-8"))

    page = template(package, form).render(
        plots=template(__package__, "charts.html").module,
        style=template(__package__, "style.html").module,
        **values,
    )
    with writing(path) as draft:
        draft.write_text(page, "utf-8", errors="replace")
