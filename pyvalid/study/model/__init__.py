"""The multi-sample model, in which each gene has a mean and an over-dispersion in each sample.

A sample is one subject in one condition. For gene i, and cell j of sample s with size factor k_j,

    x_ij         ~ NegBin(mean k_j mu_is, over-dispersion delta_is)
    log mu_is    = level_i + X_s a_i + subject effect + sample effect
    log delta_is = trend_i(log mu_is) + shift_is + X_s c_i + subject effect + sample effect

``tally`` reduces the cells to sufficient statistics, ``design`` builds X, ``priors`` has the terms that genes share,
``learning`` estimates those, and ``posterior`` approximates each gene's posterior. Only ``program`` needs JAX.
"""
