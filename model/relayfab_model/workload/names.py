"""What traces call things. Keys and columns are matched without case or punctuation."""

import re
from collections.abc import Iterable

from relayfab_model.spec.errors import warn

_NUMBERING = "(?:id|idx|index|num|number|no)?"
EXPERT = "(?:expert|expertid|topkid|topkids)"
GATE = "(?:topk|gate|router|routing|expert)?(?:weight|gate|score|prob)s?"
LAYER = "layer" + _NUMBERING
RANK = "rank" + _NUMBERING
SLOT = "(?:slot|choice|k)" + _NUMBERING
TOKEN = (
    "(?:turn|phase|step|batch|sample|request|prompt|seq|sequence|tok|token|pos|position)"
    + _NUMBERING
)


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def warn_of_unused(trace: str, names: Iterable[str]) -> None:
    """Leaving out a layer, a rank or a gate would change the result silently."""
    for name in sorted(names):
        if re.search("layer|rank|weight|gate|score|prob", plain(name)):
            warn(f"{trace}: ignoring {name!r}; if it is the layer, rank or weights, call it that")
