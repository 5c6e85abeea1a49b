"""The sentences that every kind of result's methods paragraph shares."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyvalid.posterior.fit import Fit

_ENGINES = {
    "gibbs": "pyvalid's Gibbs sampler",
    "nuts": "the No-U-Turn sampler (Hoffman and Gelman 2014)",
    "vi": "variational inference",
    "basics": "the R package BASiCS",
    "basics-patched": "a patched sampler of the R package BASiCS",
}


def of_model(model: object) -> str:
    """Its name, with its papers if it is BASiCS."""
    if not (name := str(model)).startswith("BASiCS"):
        return name
    return f"{name} (Vallejos et al. 2015{'' if 'no regression' in name else '; Eling et al. 2018'})"


def of_engine(engine: str) -> str:
    return _ENGINES.get(engine, f"the engine {engine}")


def of_fit(fit: "Fit") -> str:
    genes, cells = len(fit.counts.genes), len(fit.counts.cells)
    return (
        f"The model, {of_model(fit.model)}, was fitted to {genes:,} genes in {cells:,} cells by "
        f"{of_engine(fit.run.engine)}, with {fit.draws.sizes['chain']} x {fit.draws.sizes['draw']:,} draws."
    )


CONVERGENCE = "Convergence was judged by rank-normalised R-hat and effective sample size (Vehtari et al. 2021)."
