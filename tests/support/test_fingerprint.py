import os
import subprocess
import sys
import threading

import pytest

from pyvalid.support.fingerprint import code_digest

HEADER = "import dataclasses, functools, jax, numpy as np, pandas as pd\n"
# Each defines `engine`, with a number that it can reach in another way.
WAYS = {
    "helper": "def helper(): return {}\ndef engine(): return helper()",
    "helper's helper": "def a(): return {}\ndef b(): return [a() for _ in 'x']\nengine = lambda: (lambda: b())()",
    "recursion": "def a(n): return engine(n) + {}\ndef engine(n): return a(n - 1)",
    "default": "def helper(*, x={}): return x\ndef engine(): return helper()",
    "closure": "def make(x):\n  def helper(): return x\n  return lambda: helper()\nengine = make({})",
    "dict": "PRIORS = dict(shape=[0, {}])\ndef engine(): return PRIORS",
    "long array": "X = np.r_[np.zeros(2000), {}, np.zeros(2000)]\ndef engine(): return X",
    "JAX array": "X = jax.device_put(np.arange(3) + {})\ndef engine(): return X",
    "table": "X = pd.DataFrame(dict(a=['x'], b=[{}]))\ndef engine(): return X",
    "partial": "def run(step): return step()\nengine = functools.partial(run, lambda: {})",
    "jit": "@jax.jit\ndef helper(x): return x + {}\ndef engine(): return helper(1)",
    "vmap of grad": "helper = jax.vmap(jax.grad(lambda x: x * {}))\ndef engine(): return helper",
    "cache": "@functools.cache\ndef helper(): return {}\ndef engine(): return helper()",
    "method": "class A:\n  def step(self): return {}\nclass B(A):\n  def run(self): self.step()\nengine = B().run",
    "property": "class A:\n  @property\n  def x(self): return {}\n  def __call__(self): return self.x\nengine = A()",
    "attribute": "class A:\n  def __init__(self, x): self.x = x\nengine = A({})",
    "field": "@dataclasses.dataclass\nclass A:\n  x: int\nengine = A({})",
}


def digest(source):
    exec(compile(HEADER + source, "mine.py", "exec"), names := {"__name__": __name__})
    return code_digest(names["engine"])


@pytest.mark.parametrize("source", WAYS.values(), ids=WAYS)
def test_an_edit_shows_however_it_is_reached(source):
    assert digest(source.format(1)) == digest("# A comment.\n\n" + source.format(1)) != digest(source.format(2))


def test_what_is_not_reached_does_not_count():
    source = "sims = {}\ndef other(): return sims\ndef engine(): return np.exp(1)"
    assert digest(source.format(10)) == digest(source.format(20))


def test_what_cannot_be_pickled_counts_by_its_type():
    assert code_digest([threading.Lock()]) == code_digest([threading.Lock()]) != code_digest([threading.RLock()])


def test_r_files_are_followed_from_a_functions_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code/sampler.R").write_text('source("steps.R")')
    found = []
    for text in ["x <- 1", "x <- 1", 'x <- 2; source("sampler.R")']:
        (tmp_path / "my code/steps.R").write_text(text)
        found.append(digest("""def engine(): return 'function() source("my code/sampler.R")'"""))
    assert found[0] == found[1] != found[2]


SCRIPT = """import helpers
from pyvalid.support.fingerprint import code_digest
def at_the_top(): return helpers.width() in {"a", "b", "c"}
def within():
    from helpers import width
    return width()
print(code_digest(at_the_top), code_digest(within))
"""


def test_another_process_agrees_until_an_imported_helper_is_edited(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    def run(width, hash_seed):
        (tmp_path / "helpers.py").write_text(f"def width(): return {width}")
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable, "-B", tmp_path / "script.py"], env=environment).split()

    first, same, edited = run(1, "1"), run(1, "2"), run(2, "1")
    assert first == same
    assert set(first).isdisjoint(edited)
