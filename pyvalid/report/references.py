"""The works that methods paragraphs cite, by the words that cite them."""

_WORKS = {
    "Vallejos et al. 2015": "Vallejos CA, Marioni JC, Richardson S (2015). BASiCS: Bayesian analysis of single-cell "
    "sequencing data. PLoS Computational Biology 11(6), e1004333.",
    "Vallejos et al. 2016": "Vallejos CA, Richardson S, Marioni JC (2016). Beyond comparisons of means: understanding "
    "changes in gene expression at the single-cell level. Genome Biology 17(1), 70.",
    "Eling et al. 2018": "Eling N, Richard AC, Richardson S, Marioni JC, Vallejos CA (2018). Correcting the "
    "mean-variance dependency for differential variability testing using single-cell RNA sequencing data. Cell "
    "Systems 7, 284-294.",
    "Newton et al. 2004": "Newton MA, Noueiry A, Sarkar D, Ahlquist P (2004). Detecting differential gene expression "
    "with a semiparametric hierarchical mixture method. Biostatistics 5(2), 155-176.",
    "Talts et al. 2018": "Talts S, Betancourt M, Simpson D, Vehtari A, Gelman A (2018). Validating Bayesian inference "
    "algorithms with simulation-based calibration. arXiv:1804.06788.",
    "Schad et al. 2021": "Schad DJ, Betancourt M, Vasishth S (2021). Toward a principled Bayesian workflow in "
    "cognitive science. Psychological Methods 26(1), 103.",
    "Gelman and Shalizi 2013": "Gelman A, Shalizi CR (2013). Philosophy and the practice of Bayesian statistics. "
    "British Journal of Mathematical and Statistical Psychology 66(1), 8-38.",
    "Li et al. 2021": "Li S, López-García M, Cutillo L (2021). Simulation-based evaluation of the reliability of "
    "Bayesian hierarchical models for sc-RNAseq data. 20th International Conference on Ubiquitous Computing and "
    "Communications. doi:10.1109/IUCC-CIT-DSCI-SmartCNS55181.2021.00063.",
    "Bitsakis et al.": "Bitsakis T, Goel T, Jain S, Saelens W. Variational inference compared to Markov chain Monte "
    "Carlo for modelling gene expression. École Polytechnique Fédérale de Lausanne.",
    "Phan et al. 2019": "Phan D, Pradhan N, Jankowiak M (2019). Composable effects for flexible and accelerated "
    "probabilistic programming in NumPyro. arXiv:1912.11554.",
}
# These are given by their authors, year and subject alone.
_IN_BRIEF = {
    "Anders and Huber 2010": "the median of ratios of DESeq",
    "Benjamini and Hochberg 1995": "controlling the false discovery rate",
    "Minka 2001": "expectation propagation",
    "Stephens 2017": "adaptive shrinkage",
    "Hoffman and Gelman 2014": "the No-U-Turn sampler",
    "Vehtari et al. 2021": "rank-normalised R-hat and effective sample size",
    "Vehtari et al. 2024": "the Pareto k diagnostic of importance sampling",
    "Gorham and Mackey 2015": "Stein's identities as a measure of draws",
    "Säilynoja et al. 2022": "a test of uniform ranks with simultaneous bands",
    "Watanabe 2010": "WAIC",
}
_WORKS |= {words: f"{words[:-5]} ({words[-4:]}), on {subject}." for words, subject in _IN_BRIEF.items()}


def cited(text: str) -> list[str]:
    """The full reference of each work that the text cites, in the order of their authors."""
    return sorted(reference for words, reference in _WORKS.items() if words in text)
