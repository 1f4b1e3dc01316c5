"""The built-in heads. Each module is imported when one of its heads is first asked for."""

from ..built_in import BuiltIn

BUILT_IN = BuiltIn(__name__)
