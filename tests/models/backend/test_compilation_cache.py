import os
import subprocess
import sys

from pyvalid.models.backend.compilation_cache import drop_damaged

COMPILE = """
import jax, pyvalid.models.backend.jax_setup
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
assert 0 < jax.config.jax_compilation_cache_max_size
jax.jit(jax.numpy.sin)(1.0)
"""


def test_an_entry_that_was_cut_short_is_replaced_without_a_warning(tmp_path):
    def compile_once():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        subprocess.run([sys.executable, "-W", "error", "-c", COMPILE], env=environment, check=True)

    compile_once()
    (entry,) = tmp_path.rglob("*-cache")
    drop_damaged(entry.parent)
    whole = entry.read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    compile_once()
    assert entry.stat().st_size > 0.9 * len(whole)
