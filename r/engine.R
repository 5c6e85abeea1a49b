# One chain for pyvalid: plain arrays and resolved priors in, plain arrays out.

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
