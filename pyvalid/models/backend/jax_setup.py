"""The process-wide JAX settings that pyvalid needs. Importing this module applies them."""

import os

import jax

from pyvalid.models.backend.compilation_cache import use_own_cache
from pyvalid.support.memory import fit_address_space

fit_address_space()
jax.config.update("jax_enable_x64", True)
# The engines keep every core busy with threads of their own, so handing each call to another thread only costs time.
jax.config.update("jax_cpu_enable_async_dispatch", False)
# Worker processes share a GPU, so the first must not take most of its memory in advance.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
use_own_cache()


def compiler_options() -> dict[str, int]:
    """XLA leaves AVX-512 unused unless it is asked, and its higher optimisation levels only slow these programs."""
    options = {"xla_cpu_prefer_vector_width": 512, "xla_backend_optimization_level": 1}
    return options if jax.default_backend() == "cpu" else {}
