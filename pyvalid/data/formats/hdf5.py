"""The former name of ``open_store``, until analysis/annotation.py has moved."""

from pyvalid.data.stored import open_store as open_hdf5  # noqa: F401
