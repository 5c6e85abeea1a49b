# One chain for pyvalid: plain arrays and resolved priors in, plain arrays out.

#' @param prior Arguments of `BASiCS_PriorParam`.
#' @param run `N`, `Thin`, `Burn`, `Regression` and `PrintProgress`.
#' @param patched For `BASiCS_MCMC_patched`: a list of the arguments that only it has.
#' @param user_file For a user's sampler: the arguments of `user_sampler`. With neither, stock BASiCS runs.
#' @return The `draws` and the time taken, or else a `refusal` that says why the user's file cannot be used.
run_chain <- function(counts, batch, spikes, prior, constraint, pinned, run, seed, patched = NULL, user_file = NULL) {
  if (!is.null(user_file)) {
    # This process goes on to run other engines, so the user's code leaves its folder and options as they were.
    earlier <- list(folder = getwd(), options = options())
    on.exit(setwd(earlier$folder))
    on.exit(options(earlier$options), add = TRUE)
    sampler <- tryCatch(do.call(user_sampler, user_file), error = conditionMessage)
    if (is.character(sampler)) {
      return(list(refusal = sampler))
    }
  } else {
    sampler <- if (is.null(patched)) BASiCS::BASiCS_MCMC else BASiCS_MCMC_patched
  }
  loadNamespace("BASiCS")
  data <- as_experiment(counts, batch, spikes)
  prior <- do.call(BASiCS::BASiCS_PriorParam, c(list(data), prior))
  set.seed(seed, kind = "Mersenne-Twister", normal.kind = "Inversion", sample.kind = "Rejection")
  start <- dispersed_start(counts, spikes, prior, constraint, pinned)
  arguments <- c(list(Data = quote(data), WithSpikes = !is.null(spikes), PriorParam = prior, Start = start), run, LOWEST)
  time <- system.time(chain <- do.call(sampler, c(arguments, patched)), gcFirst = FALSE)
  list(
    draws = ordered_draws(chain, data),
    seconds = time[["elapsed"]],
    cpu_seconds = time[["user.self"]] + time[["sys.self"]]
  )
}

# A chain's matrices, with their columns in the order of `data`. A user's sampler may return them in any order.
ordered_draws <- function(chain, data) {
  if (!methods::is(chain, "BASiCS_Chain")) {
    stop("sample_chain() must return a BASiCS_Chain, not a ", class(chain)[1], ". See BASiCS::newBASiCS_Chain().")
  }
  draws <- Filter(is.numeric, chain@parameters)
  labels <- chain_labels(rownames(data), colnames(data), data$BatchInfo)
  for (name in intersect(names(labels), names(draws))) {
    # Cells may be labelled with or without their batch.
    at <- match(sub("_Batch.*", "", labels[[name]]), sub("_Batch.*", "", colnames(draws[[name]])))
    if (!anyNA(at) && length(at) == ncol(draws[[name]])) draws[[name]] <- draws[[name]][, at, drop = FALSE]
  }
  draws
}
