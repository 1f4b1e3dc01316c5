"""Which of a file's columns is the id, the image, the caption, the label and the split."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..errors import HmfsError, unknown
from ..remote.addresses import is_address
from ..splits import split_named
from .paths import is_image
from .records import Embedded, Sheet

# In order of preference, as `fold` spells them.
USUAL_NAMES = {
    "id": "id memeid imageid imgid tweetid postid uid uuid ids",
    "image": "image img filename imagepath imgpath imagename imgname imagefile imgfile "
    "imagefilename filepath file path",
    "text": "text caption memetext textcorrected texttranscription transcription ocrtext textocr "
    "tweettext captions sentence tweet",
    "label": "label labels class classname goldlabel votes annotations hateful ishateful",
    "split": "split subset partition",
    "annotator": "annotator annotatorid rater raterid worker workerid coder voter labeler labeller",
}
# Ways to name the label's column that also say how to read it.
LABEL_FORMS = ("class", "labels", "votes")

_KNOWN = frozenset(" ".join(USUAL_NAMES.values()).split())
_IMAGE_LINK = re.compile(r"(image|img|picture|photo|media)(url|uri|link|src)")
_ONE_PERSONS_VOTE = re.compile(r"(annotator|annotation|rater|coder|judge|vote|label)(\d+|[a-e])")


def fold(name: str) -> str:
    """The name without case, spaces or punctuation, so that `File Name` is `file_name`."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def is_usual(name: str) -> bool:
    return fold(name) in _KNOWN


def checked_mapping(mapping: Mapping[str, str]) -> dict[str, str]:
    roles = [*USUAL_NAMES, *LABEL_FORMS]
    checked = {role.strip().lower(): column.strip() for role, column in mapping.items()}
    for role in checked.keys() - roles:
        step = f"Write ROLE=COLUMN, such as text=caption. The roles are: {', '.join(roles)}."
        raise unknown("role", role, roles, step)
    if len(checked.keys() & {"label", *LABEL_FORMS}) > 1:
        raise HmfsError("--map names the label twice. Keep one of label, class, labels and votes.")
    return checked


@dataclass(frozen=True)
class Roles:
    columns: dict[str, str]
    voters: list[str]  # Columns that each hold one person's label.
    label_form: str


def find_roles(sheet: Sheet, mapping: Mapping[str, str], kept: Collection[str]) -> Roles:
    """`kept` are the store's columns: a `caption` that is one of them does not replace `text`."""
    plain = [
        name for name, cells in sheet.columns.items() if not (cells and hasattr(cells[0], "shape"))
    ]
    names = {fold(name): name for name in reversed(plain)}  # `image.npy` is not the image.
    form = next((form for form in LABEL_FORMS if form in mapping), "label")
    asked = {("label" if role == form else role): column for role, column in mapping.items()}
    columns = {role: names[fold(name)] for role, name in asked.items() if fold(name) in names}
    voters = [names[key] for key in map(fold, mapping.get("votes", "").split(",")) if key in names]

    taken = {*map(fold, columns.values()), *({fold(name) for name in kept} - USUAL_NAMES.keys())}
    for role, usual in USUAL_NAMES.items():
        # An unlabelled file may lack the mapped column, but its own `label` means something else.
        if role in columns or asked.get(role) == "" or (role == "label" and role in asked):
            continue
        for key in usual.split():
            if key in names and key not in taken and _is_plausible(key, sheet.columns[names[key]]):
                columns[role] = names[key]
                break

    embedded = [name for name in plain if isinstance(_first(sheet.columns[name]), Embedded)]
    if embedded and "image" not in asked and columns.get("image") not in embedded:
        columns["image"] = embedded[0]
    if "image" not in columns and asked.get("image") != "":
        free = [name for name in sheet.columns if name not in columns.values()]
        # Files come first, and addresses that the store keeps as a column stay one.
        links = [name for name in free if is_address(_first(sheet.columns[name]))]
        free = [name for name in free if name not in links]
        links = [name for name in links if fold(name) not in taken]
        for name in [*free, *([columns["id"]] if "id" in columns else []), *links]:
            linked = name in links and _IMAGE_LINK.fullmatch(fold(name))
            if linked or _holds_images(sheet.columns[name]):
                columns["image"] = name
                break
    if "label" not in columns and "label" not in asked:
        voters = [name for name in sheet.columns if _ONE_PERSONS_VOTE.fullmatch(fold(name))]
        voters = voters if len(voters) > 1 else []
        # label_1 and label_2 could as well be two classes of one meme.
        if any(not fold(name).startswith("label") for name in voters):
            form = "votes"
    if form == "label" and fold(columns.get("label", "")) in ("votes", "annotations"):
        form = "votes"
    return Roles(columns, [] if "label" in columns else voters, form)


def _first(cells: list[Any]) -> Any:
    return next((cell for cell in cells if cell is not None), None)


def _is_plausible(key: str, cells: list[Any]) -> bool:
    """Some names have another usual meaning: `votes` may count upvotes, and `file` be a source."""
    if key in ("votes", "annotations"):
        return bool(re.fullmatch(r"\[[^{]*\]|.+[;|].+", str(_first(cells))))
    if key in ("subset", "partition"):
        return bool(split_named(str(_first(cells))))
    return key not in ("file", "path") or _holds_images(cells)


def _holds_images(cells: list[Any]) -> bool:
    sample = list(islice(filter(lambda cell: cell is not None, cells), 20))
    names = (cell.partition("?")[0] if is_address(cell) else cell for cell in sample)
    named = sum(isinstance(name, str) and is_image(name) for name in names)
    return 2 * named > len(sample)
