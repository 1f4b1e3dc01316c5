from .errors import HmfsError, unknown

__all__ = ["HmfsError", "unknown"]
