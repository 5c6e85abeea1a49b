"""The reproduction of Li, López-García and Cutillo (2021), on the reliability of BASiCS."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"run": ["reproduce"]})
