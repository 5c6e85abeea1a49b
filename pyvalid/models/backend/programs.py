"""Compiled programs that a later process loads without tracing them, which JAX's own cache cannot do.

An entry is named by a digest of everything that the program depends on: the code and constants that its function can
reach, as they are loaded, the shapes of its arguments, the libraries, their settings and the processor. It also holds a
checksum of that name and of its content. So an entry that is stale is never looked for, and one that is damaged, or was
renamed, is compiled again.
"""

import hashlib
import os
import platform
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable
from jax.tree_util import PyTreeDef

from pyvalid.models.backend.compilation_cache import cache_folder
from pyvalid.models.backend.jax_setup import compiler_options
from pyvalid.support.errors import InputError
from pyvalid.support.files import writing
from pyvalid.support.fingerprint import code_digest

MOST_ENTRIES = 40
_CHECKSUM_BYTES = 32
_THREADS = "PJRT_NPROC"
# The lines of /proc/cpuinfo that say which instructions a processor has.
_PROCESSOR = ("vendor_id", "model name", "flags", "Features", "CPU implementer", "CPU part")

type _Shapes = tuple[tuple[tuple[int, ...], str], ...]

_lock = threading.Lock()


def compiled[Memory](function: Callable[..., Memory], memory: Memory, *arguments: Any) -> Callable[..., Memory]:
    """``function``, compiled for arguments like these. It must give back its first, whose arrays it takes over.

    Give it NumPy's arrays, or those of ``on_device``.
    """
    leaves, tree = jax.tree.flatten((memory, *arguments))
    result = jax.tree.structure(memory)
    with _lock:
        program = _program(function, tree, tuple((leaf.shape, np.dtype(leaf.dtype).name) for leaf in leaves))
    return lambda *given: jax.tree.unflatten(result, program(*jax.tree.leaves(given)))


def on_device[Tree](arrays: Tree) -> Tree:
    """The arrays, where these programs run."""
    with _lock:
        device = _device()
    return jax.device_put(arrays, device)


@cache
def _device() -> Any:
    """JAX's default device, but on a CPU one of our own that has a single thread.

    XLA hands even the smallest product to its pool of threads, which can double the time of a loop over blocks. The
    pool's size is fixed when a client starts, and JAX's own client must keep its threads for other work.
    """
    if (usual := jax.devices()[0]).platform != "cpu":
        return usual
    before, os.environ[_THREADS] = os.environ.get(_THREADS), "1"
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(asynchronous=False)
        return client.devices()[0]
    except (ImportError, TypeError):  # It is not a public function, and the usual device is only slower.
        return usual
    finally:
        if before is None:
            del os.environ[_THREADS]
        else:
            os.environ[_THREADS] = before


def forget() -> None:
    """Drop the programs that this process holds, as it must after a change to their code."""
    _program.cache_clear()


@lru_cache(MOST_ENTRIES)
def _program(function: Callable[..., Any], tree: PyTreeDef, shapes: _Shapes) -> Any:
    results = tree.children()[0].num_leaves

    def flat(*leaves: Any) -> list[Any]:
        return jax.tree.leaves(function(*tree.unflatten(leaves)))

    def compile_(name: str) -> Any:
        flat.__name__ = name
        jitted = jax.jit(flat, donate_argnums=range(results), keep_unused=True, compiler_options=compiler_options())
        where = jax.sharding.make_single_device_sharding(_device())
        return jitted.lower(*(jax.ShapeDtypeStruct(*each, sharding=where) for each in shapes)).compile()

    if jax.default_backend() != "cpu" or not jax.config.values["jax_enable_compilation_cache"]:
        return compile_(function.__name__)
    name = code_digest(
        (_program.__wrapped__.__code__, function, tuple(_nodes(tree)), shapes, _surroundings()), own=True
    )
    path = cache_folder() / "programs" / f"{function.__name__}-{name}"
    if (content := _read(path)) is not None:
        trees = jax.tree.structure(((0,) * len(shapes), {})), jax.tree.structure([0] * results)
        with suppress(Exception):  # Whatever keeps it from loading, compiling is the cure.
            return serialize_executable.deserialize_and_load(
                content, *trees, backend=_device().client, execution_devices=[_device()]
            )
    # A program that JAX loaded from its own cache loses its kernels if it is stored again. A new name is not in there.
    program = compile_(f"{function.__name__}_{secrets.token_hex(8)}")
    with suppress(OSError, InputError, ValueError, jax.errors.JaxRuntimeError):  # A fit does not need the cache.
        _write(path, serialize_executable.serialize(program)[0])
    return program


def _nodes(tree: PyTreeDef) -> Iterator[Any]:
    """The class and the static fields of each container, since the function may call their methods."""
    yield tree.node_data(), tree.num_leaves
    for child in tree.children():
        yield from _nodes(child)


def _surroundings() -> str:
    processor = [platform.machine(), platform.node()]
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = sorted({line for line in lines if line.startswith(_PROCESSOR)}) or processor
    settings = {name: value for name, value in jax.config.values.items() if "cache" not in name and "log" not in name}
    versions = sys.version, jax.__version__, jaxlib.__version__, np.__version__
    return repr((processor, versions, settings, compiler_options(), os.environ.get("XLA_FLAGS")))


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    content = stored[_CHECKSUM_BYTES:]
    return content if stored[:_CHECKSUM_BYTES] == _checksum(path, content) else None


def _write(path: Path, content: bytes) -> None:
    """Store an entry, and remove those that were used longest ago."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with writing(path, force=True) as draft:
        draft.write_bytes(_checksum(path, content) + content)
    for old in sorted(path.parent.glob("[!.]*"), key=lambda entry: entry.stat().st_mtime)[:-MOST_ENTRIES]:
        old.unlink()
