"""Tweets, normalised as by Cai, Cai and Wan (ACL 2019)."""

import re

_MENTION = re.compile(r"(?<![\w.])@\w+")
_TOKEN = re.compile(
    r"""
    <\w+>                                 # a symbol, such as <user>
    | https?://\S+
    | (?<!\S)[:;=][-']?[()\[\]dp/|](?!\S) # an emoticon
    | (?<!\S)<3(?!\S)
    | \d+(?:[.,:/]\d+)+\w*                # 3.5, 10:30pm
    | '(?:s|t|m|d|re|ve|ll)\b
    | \w+(?:-\w+)*
    | \.{2,}
    | [^\w\s]
    """,
    re.VERBOSE,
)


def normalise_tweet(tweet: str) -> str:
    """In lower case, with `<user>` for a mention, and spaces around hash signs and punctuation."""
    return " ".join(_TOKEN.findall(_MENTION.sub(" <user> ", tweet.lower().replace("\u2019", "'"))))
