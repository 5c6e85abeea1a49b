"""Simulated studies in which genes vary together, made without the model's own code."""

import anndata
import numpy as np
import pandas as pd

DESIGN = {"subject": "donor", "condition": "condition", "progress": False}


class Cells:
    """Four donors against four. Tests add to ``log_rate`` and ``delta``, which are (cell, gene), and then ``draw``."""

    def __init__(self, seed=0, *, genes=120, cells=150, paired=False):
        self.rng = rng = np.random.default_rng(seed)
        self.sample = np.repeat(np.arange(8), cells)
        self.in_b, self.size = self.sample >= 4, len(self.sample)
        between = 0.15 * rng.normal(size=(8, genes))
        self.log_rate = rng.uniform(0, 2, genes) + between[self.sample] + rng.normal(0, 0.3, (self.size, 1))
        self.delta = np.tile(rng.lognormal(-1.6, 0.3, genes), (self.size, 1))
        donor = [f"d{each}" for each in self.sample % (4 if paired else 8)]
        self.table = pd.DataFrame({"donor": donor, "condition": np.where(self.in_b, "B", "A")}).rename(
            index="c{}".format
        )

    def add_program(self, genes, sd_a, sd_b=None):
        """It leaves the genes' means as they were. Gives each cell's value."""
        sd = np.where(self.in_b, sd_a if sd_b is None else sd_b, sd_a)
        values = sd * self.rng.normal(size=self.size)
        self.log_rate[:, genes] += (values - sd**2 / 2)[:, None]
        return values

    def draw(self, **columns):
        counts = self.rng.poisson(self.rng.gamma(1 / self.delta, self.delta * np.exp(self.log_rate)))
        genes = pd.DataFrame(index=[f"g{at}" for at in range(counts.shape[1])])
        return anndata.AnnData(counts, self.table.assign(**columns), genes)


def names(genes):
    return [f"g{at}" for at in genes]
