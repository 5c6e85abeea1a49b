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
_THREADS, _CACHING = "PJRT_NPROC", "jax_enable_compilation_cache"
# The lines of /proc/cpuinfo that say which instructions a processor has.
_PROCESSOR = ("vendor_id", "model name", "flags", "Features", "CPU implementer", "CPU part")

type _Shapes = tuple[tuple[tuple[int, ...], str], ...]

_lock = threading.Lock()


def compiled[Memory](
    function: Callable[..., Memory], memory: Memory, *arguments: Any, lane: int = 0
) -> Callable[..., Memory]:
    """``function``, compiled for arguments like these. It must give back its first, whose arrays it takes over.

    Give it NumPy's arrays, or those of ``on_device`` for the same ``lane``. Calls in different lanes run side by side.
    """
    leaves, tree = jax.tree.flatten((memory, *arguments))
    result = jax.tree.structure(memory)
    key = function, tree, tuple((leaf.shape, np.dtype(leaf.dtype).name) for leaf in leaves)
    with _lock:
        program, first, device = _program(*key)[0], _device(0), _device(lane)
    if device is not first:
        program = _copy(*key, device)
    return lambda *given: jax.tree.unflatten(result, program(*jax.tree.leaves(given)))


def on_device[Tree](arrays: Tree, lane: int = 0) -> Tree:
    """The arrays, where the programs of that lane run."""
    with _lock:
        device = _device(lane)
    return jax.device_put(arrays, device)


@cache
def _device(lane: int) -> Any:
    """JAX's default device, but on a CPU one of our own for each lane, which has a single thread.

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
    _copy.cache_clear()


@lru_cache(MOST_ENTRIES)
def _program(function: Callable[..., Any], tree: PyTreeDef, shapes: _Shapes) -> tuple[Any, bytes | None]:
    """That of the first lane, and its stored form if it has one."""
    if jax.default_backend() != "cpu":
        return _compile(function, tree, shapes, _device(0)), None
    name = code_digest((_compile.__code__, function, tuple(_nodes(tree)), shapes, _surroundings()), own=True)
    path, is_kept = cache_folder() / "programs" / f"{function.__name__}-{name}", jax.config.values[_CACHING]
    content = _read(path) if is_kept else None
    if (program := _load(content, tree, _device(0))) is None:
        program, content = _compile(function, tree, shapes, _device(0)), None
        with suppress(OSError, InputError, ValueError, jax.errors.JaxRuntimeError):  # A fit does not need the cache.
            content = serialize_executable.serialize(program)[0]
            if is_kept:
                _write(path, content)
    return program, content


@lru_cache(MOST_ENTRIES)
def _copy(function: Callable[..., Any], tree: PyTreeDef, shapes: _Shapes, device: Any) -> Any:
    """The same program for another lane."""
    return _load(_program(function, tree, shapes)[1], tree, device) or _compile(function, tree, shapes, device)


def _compile(function: Callable[..., Any], tree: PyTreeDef, shapes: _Shapes, device: Any) -> Any:
    def flat(*leaves: Any) -> list[Any]:
        return jax.tree.leaves(function(*tree.unflatten(leaves)))

    # A program that JAX loaded from its own cache loses its kernels if it is stored again. A new name is not in there.
    flat.__name__ = function.__name__ + f"_{secrets.token_hex(8)}" * (device.platform == "cpu")
    donated, where = range(tree.children()[0].num_leaves), jax.sharding.make_single_device_sharding(device)
    jitted = jax.jit(flat, donate_argnums=donated, keep_unused=True, compiler_options=compiler_options())
    return jitted.lower(*(jax.ShapeDtypeStruct(*each, sharding=where) for each in shapes)).compile()


def _load(content: bytes | None, tree: PyTreeDef, device: Any) -> Any:
    """None if that fails. Whatever keeps a program from loading, compiling is the cure."""
    trees = jax.tree.structure(((0,) * tree.num_leaves, {})), jax.tree.structure([0] * tree.children()[0].num_leaves)
    with suppress(Exception):
        options = {"backend": device.client, "execution_devices": [device]}
        return None if content is None else serialize_executable.deserialize_and_load(content, *trees, **options)
    return None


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
