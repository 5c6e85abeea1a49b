import numpy as np
import pandas as pd
import pytest

import pyvalid

OPTIONS = {"subject": "donor", "size_factors": "size_factor", "progress": False}


def simulated(genes, members, cells):
    """Six donors, of whom the last three have twice the sd of a program in the first ``members`` genes."""
    rng, donor = np.random.default_rng(0), np.repeat(np.arange(6), cells)
    table = pd.DataFrame({"donor": [f"d{each}" for each in donor], "arm": np.where(donor < 3, "A", "B")})
    table["size_factor"] = rng.lognormal(0, 0.3, len(donor))
    like = pyvalid.Counts.from_arrays(np.ones((genes, len(donor)), int), cell_table=table)
    model = pyvalid.program_model(sample="donor").resolve(like)
    loadings, sigma = 0.35 * (np.arange(genes) < members)[:, None], np.repeat([1.0, 2.0], 3)[:, None]
    values = model.draw_prior(like, rng) | {"loadings": loadings, "sigma": sigma, "level": rng.uniform(1, 2, genes)}
    return model.draw_counts(values | {"own_delta": np.full(genes, 0.2)}, like, rng), model


def test_programs_recovers_what_the_simulator_planted():
    counts, _ = simulated(80, 20, 200)
    found = pyvalid.programs(counts, condition="arm", pair_genes=2, **OPTIONS)
    members = found.genes.loc[counts.genes[:20]]
    assert found.programs["call"].tolist() == ["higher in B"]
    assert found.programs.loc[1, "log2_fold_change"] == pytest.approx(2, abs=0.4)
    assert members["own"].median() == pytest.approx(0.2, rel=0.25)
    whole = 1.2 * np.exp(0.35**2 * np.array([1, 4])) - 1
    assert members["delta"].median() == pytest.approx(np.sqrt(whole.prod()), rel=0.2)


@pytest.mark.long
def test_the_own_over_dispersion_agrees_with_the_joint_posterior():
    counts, model = simulated(30, 15, 60)
    fit = pyvalid.fit(counts, model=model, no_filter=True, chains=1, warmup=200, draws=200, progress=False)
    joint = fit.draws["own_delta"].median(["chain", "draw"]).to_numpy()
    staged = pyvalid.programs(counts, pair_genes=2, **OPTIONS).genes.loc[counts.genes, "own"].to_numpy()
    assert np.median(staged[15:] / joint[15:]) == pytest.approx(1, abs=0.1)
    # The scores' noise leaves about a fifteenth of what is shared in the own part.
    assert 1 < np.median(staged[:15] / joint[:15]) < 1.35
