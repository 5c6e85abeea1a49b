"""The multi-sample model, in which each gene has a mean and an over-dispersion in each sample.

A sample is one subject in one condition. For gene i, and cell j of sample s with size factor k_j,

    x_ij         ~ NegBin(mean k_j mu_is w_is, over-dispersion delta_is), or debris beyond the cap of a stray count
    log mu_is    = level_i + X_s a_i + random effects
    log delta_is = trend_i(log mu_is w_is) + shift_is + v_is + X_s c_i + random effects

w_is is the share of the sample's molecules that the negative binomial accounts for, which is 1 without stray counts,
times a factor for ambient RNA, and v_is is what that RNA and a lack of depth do to log delta. Both are known: see
``artefacts.ambient`` and ``artefacts.depth``.
``likelihood`` and ``censoring`` have the first line, ``mixed`` solves the other two, and ``priors`` has the terms that
genes share.
"""
