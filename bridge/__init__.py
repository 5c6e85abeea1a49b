"""R behind a worker subprocess: plain arrays in and out. Importing this package never starts R."""

from bridge.discovery import Installation, installation
from bridge.pool import call, call_each, shut_down
from bridge.process import R_SOURCES, RCrash, RError

__all__ = ["R_SOURCES", "Installation", "RCrash", "RError", "call", "call_each", "installation", "shut_down"]
