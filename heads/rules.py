"""The Hateful Memes challenge's pair and triple rules (Zhong, arXiv 2012.01002).

That benchmark made benign twins of hateful memes by swapping the picture or the caption. The rules
exploit this, and are wrong about real reposts, so they are opt-in.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from ..queries.reposts.groups import Identities, find_groups


def apply_rules(probabilities: np.ndarray, memes: Identities) -> np.ndarray:
    """Binary probabilities, with those that a rule settles set to 0 or 1.

    Triple: a meme that shares its picture with one and its caption with another is positive, and
    they are not. Pair: of two that share a picture or a caption, only the higher one is positive.
    """
    scores = probabilities[:, 1].copy()
    scored = np.isfinite(scores)
    pictures = find_groups(replace(memes, captions=[""] * len(memes)))
    by_picture = _twins(pictures.tolist(), scored)
    by_caption = _twins((caption or None for caption in memes.captions), scored)
    # Two memes that share both are one meme twice.
    reposts = {meme for meme, twin in by_picture.items() if by_caption.get(meme) == twin}
    centres = (by_picture.keys() & by_caption.keys()) - reposts
    for meme, twin in [*by_picture.items(), *by_caption.items()]:
        if meme in centres or twin in centres:
            if (meme in centres) != (twin in centres):
                scores[meme] = meme in centres
        elif meme not in reposts and probabilities[meme, 1] != probabilities[twin, 1]:
            scores[meme] = probabilities[meme, 1] > probabilities[twin, 1]
    return np.column_stack([1 - scores, scores])


def _twins(keys: Iterable[Hashable], scored: np.ndarray) -> dict[int, int]:
    """Each meme's twin, where exactly two share a key."""
    holders = defaultdict(list)
    for meme, key in enumerate(keys):
        if key is not None and scored[meme]:
            holders[key].append(meme)
    pairs = [memes for memes in holders.values() if len(memes) == 2]
    return {one: other for pair in pairs for one, other in (pair, pair[::-1])}
