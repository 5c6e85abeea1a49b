# One chain for pyvalid: plain arrays and resolved priors in, plain arrays out.

# BASiCS rejects proposals below these, which truncates the prior. They are as low as its arithmetic allows:
# its differences of lgamma(1 / delta) and its draws of s given a small theta are noise further down.
LOWEST <- list(mintol_mu = 1e-300, mintol_nu = 1e-300, mintol_delta = 1e-8, mintol_theta = 1e-6)

#' @param patched NULL for stock BASiCS, or a list of the arguments that only `BASiCS_MCMC_patched` has.
#' @param prior Arguments of `BASiCS_PriorParam`.
#' @param run `N`, `Thin`, `Burn`, `Regression` and `PrintProgress`.
run_chain <- function(counts, batch, spikes, prior, constraint, pinned, run, seed, patched = NULL) {
  loadNamespace("BASiCS")
  data <- as_experiment(counts, batch, spikes)
  prior <- do.call(BASiCS::BASiCS_PriorParam, c(list(data), prior))
  set.seed(seed, kind = "Mersenne-Twister", normal.kind = "Inversion", sample.kind = "Rejection")
  start <- dispersed_start(counts, spikes, prior, constraint, pinned)
  arguments <- c(list(quote(data), WithSpikes = !is.null(spikes), PriorParam = prior, Start = start), run, LOWEST)
  sampler <- if (is.null(patched)) BASiCS::BASiCS_MCMC else BASiCS_MCMC_patched
  time <- system.time(chain <- do.call(sampler, c(arguments, patched)), gcFirst = FALSE)
  list(
    draws = chain@parameters,
    seconds = time[["elapsed"]],
    cpu_seconds = time[["user.self"]] + time[["sys.self"]]
  )
}

# The likelihood sees the spike-ins only through their totals, so they go in as one. Users' names stay in Python.
as_experiment <- function(counts, batch, spikes) {
  dimnames(counts) <- list(paste0("gene", seq_len(nrow(counts))), paste0("cell", seq_len(ncol(counts))))
  data <- SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = list(BatchInfo = batch))
  if (!is.null(spikes)) {
    SingleCellExperiment::altExp(data, "spike-ins") <- SingleCellExperiment::SingleCellExperiment(
      list(counts = matrix(spikes$counts, nrow = 1, dimnames = list("pooled", colnames(counts)))),
      rowData = data.frame(name = "pooled", molecules = spikes$molecules)
    )
  }
  data
}
