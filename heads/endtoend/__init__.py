"""Models that train on pixels, tokens and regions. Each module is imported when it is asked for."""

from ..built_in import BuiltIn

BUILT_IN = BuiltIn(__name__)
