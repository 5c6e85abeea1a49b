"""Every gene in every sample, for plots and for other people's models, such as those of QTL studies."""

import numpy as np
import pandas as pd

from pyvalid.study.group import GroupFit


def sample_table(group: GroupFit, genes: pd.Index, symbols: pd.Series | None) -> pd.DataFrame:
    """Estimates from each sample nearly alone, so that they are not drawn towards its condition or its subject.

    With f the trend across genes and l the gene's level,

        epsilon = log delta - f(l) - trend_share (f(log mu) - f(l)) - the sample's shift.

    Its standard error is that of log delta, since the rest is known far better. A sample with no count has no delta.
    """
    design, priors, level = group.design, group.priors, group.tally.level
    mean, dispersion = group.estimates.mean, group.estimates.dispersion
    about = {"sample": design.samples, "subject": design.subjects}
    about |= {"condition": design.conditions} if design.changes else {}
    about |= {"moderator": design.moderator.labels} if design.moderator else {}
    gene, sample = np.divmod(np.arange(mean.own.size), len(design.subjects))
    columns = {} if symbols is None else {"symbol": symbols.to_numpy()[group.fitted[gene]]}
    columns |= {name: pd.Categorical(values)[sample] for name, values in about.items()}
    values = {
        "log_mu": mean.own,
        "log_mu_se": mean.own_sd,
        "log_delta": dispersion.own,
        "log_delta_se": dispersion.own_sd,
        "epsilon": (dispersion.own - priors.expected(level, mean.own) - priors.shift(level)).astype(np.float32),
        "epsilon_se": dispersion.own_sd,
    }
    columns |= {"cells": group.tally.cells[sample], **{name: each.ravel() for name, each in values.items()}}
    return pd.DataFrame(columns, genes[group.fitted[gene]].rename("gene"))
