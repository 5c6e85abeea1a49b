# A sampler of the stated BASiCS posterior, with the mixture prior on delta, built on BASiCS's compiled steps.

#' Like `BASiCS::BASiCS_MCMC`, and returns a `BASiCS_Chain`. It differs in these ways.
#'
#' - delta's prior is (1 - Contamination) LogNormal + Contamination Gamma (Li et al. 2021, Eq. 5).
#' - The regression's design matrix follows mu at every iteration, and its basis locations never move.
#' - Without spike-ins there is no reference gene, so no gene's likelihood is left out.
#' - Cells may be empty, `Thin` may be 1, and rare genes keep their delta and epsilon.
#'
#' @param Data A SingleCellExperiment as BASiCS takes it: `counts`, an optional `BatchInfo` column, and spike-ins
#'   as its one altExp, with their molecules in the second column of its rowData.
#' @param Contamination Weight of the Gamma component, from 0 to 1. Only without `Regression`.
#' @param Start As for `BASiCS_MCMC`. Without spike-ins, its mean of log mu over the `Pinned` genes is the constraint.
#' @param TradePhi Add a cheap move that lets phi mix. It changes the speed of mixing, not the posterior.
BASiCS_MCMC_patched <- function(Data, N, Thin, Burn, Regression, WithSpikes = TRUE,
                                Contamination = as.numeric(PriorParam$PriorDelta == "gamma"),
                                PriorParam = BASiCS::BASiCS_PriorParam(Data, PriorMu = "EmpiricalBayes"),
                                Start = NULL, Pinned = NULL, TradePhi = TRUE, AR = 0.44, PrintProgress = TRUE,
                                mintol_mu = LOWEST$mintol_mu, mintol_nu = LOWEST$mintol_nu,
                                mintol_delta = LOWEST$mintol_delta, mintol_theta = LOWEST$mintol_theta) {
  steps <- basics_steps()
  whole <- function(x, least) is.numeric(x) && length(x) == 1 && isTRUE(x >= least && x %% 1 == 0)
  stopifnot(
    "Data must be a SingleCellExperiment" = methods::is(Data, "SingleCellExperiment"),
    "N, Thin and Burn must be whole numbers, with N >= Burn + 2 Thin" =
      whole(Burn, 0) && whole(Thin, 1) && whole(N, Burn + 2 * Thin),
    "Contamination must be one number from 0 to 1" =
      is.numeric(Contamination) && isTRUE(Contamination >= 0 & Contamination <= 1),
    "Contamination needs Regression = FALSE" = !Regression || Contamination == 0,
    "GeneExponent, CellExponent and MinGenesPerRBF are not supported" =
      PriorParam$GeneExponent == 1 && PriorParam$CellExponent == 1 && is.na(PriorParam$MinGenesPerRBF)
  )
  data <- unpack_experiment(Data, WithSpikes)
  data$pinned <- if (is.null(Pinned)) rowSums(data$counts) > 0 else Pinned
  prior <- PriorParam
  prior$contamination <- Contamination
  if (is.null(prior$mu.mu)) {
    prior$mu.mu <- if (prior$PriorMu == "default") numeric(nrow(Data)) else default_mu_mu(Data, prior$s2.mu, WithSpikes)
  }
  if (is.null(Start) || (Regression && is.null(prior$RBFLocations))) {
    # Whatever defines the posterior comes from this fit, which does not depend on the seed.
    capture <- if (WithSpikes) (mean(data$spikes$counts) + 0.5) / data$spikes$molecules else 1
    log_mu <- log(rough_fit(data$counts)$mu / capture)
    if (is.null(prior$RBFLocations)) prior$RBFLocations <- steps$.estimateRBFLocations(log_mu, prior$k, prior$RBFMinMax)
    constraint <- mean(log_mu[data$pinned])
    if (is.null(Start)) Start <- dispersed_start(data$counts, data$spikes, prior, constraint, data$pinned)
  }
  stopifnot(
    "PriorParam$mu.mu needs one value for each gene" = length(prior$mu.mu) == nrow(Data),
    "PriorParam$p.phi needs one value for each cell" = length(prior$p.phi) == ncol(Data),
    "PriorParam$RBFLocations needs k - 2 values" = !Regression || length(prior$RBFLocations) == prior$k - 2
  )

  lowest <- list(mu = mintol_mu, nu = mintol_nu, delta = mintol_delta, theta = mintol_theta)
  sweep <- patched_sweep(steps, data, prior, lowest, Regression, TradePhi)
  state <- first_state(Start, nlevels(data$batch), WithSpikes, Regression)
  draws <- adapt_and_sample(sweep, state, N, Thin, Burn, AR, PrintProgress)
  basics_chain(
    draws, rownames(Data), colnames(Data), as.character(data$batch), if (Regression) prior$RBFLocations
  )
}

# The parameters, and the log proposal variances of those that Metropolis steps update.
first_state <- function(start, n_batches, spikes, regression) {
  tuned <- c("mu", "delta", if (spikes) "phi", "nu", "theta")
  kept <- c(tuned, "s", if (regression) c("beta", "sigma2", "lambda"))
  values <- stats::setNames(start[paste0(kept, "0")], kept)
  log_variance <- stats::setNames(start[paste0("ls.", tuned, "0")], tuned)
  values$theta <- rep_len(values$theta, n_batches)
  log_variance$theta <- rep_len(log_variance$theta, n_batches)
  list(values = values, log_variance = log_variance)
}

# BASiCS's adaptation: during burn-in, every 50 iterations, each log variance moves 0.1 towards the acceptance rate.
adapt_and_sample <- function(sweep, state, iterations, thin, burn, rate, print_progress) {
  values <- state$values
  log_variance <- state$log_variance
  variance <- lapply(log_variance, exp)
  accepted <- lapply(log_variance, function(x) 0)
  stored <- vector("list", (iterations - burn) %/% thin)
  report_every <- max(1, iterations %/% 200)
  for (iteration in seq_len(iterations)) {
    swept <- sweep(values, variance)
    values <- swept$values
    if (iteration <= burn) {
      for (name in names(accepted)) accepted[[name]] <- accepted[[name]] + swept$accepted[[name]]
      if (iteration %% 50 == 0) {
        for (name in names(accepted)) {
          # phi's "variance" is a concentration, so it moves the other way.
          nudge <- if (name == "phi") -0.1 else 0.1
          log_variance[[name]] <- log_variance[[name]] + ifelse(accepted[[name]] / 50 > rate, nudge, -nudge)
          accepted[[name]] <- 0
        }
        variance <- lapply(log_variance, exp)
      }
    } else if ((iteration - burn) %% thin == 0) {
      stored[[(iteration - burn) %/% thin]] <- values[!names(values) %in% c("lambda", "design")]
    }
    if (print_progress && iteration %% report_every == 0) {
      cat(sprintf("Iteration %d out of %d\n", iteration, iterations))
    }
  }
  sapply(names(stored[[1]]), function(name) do.call(rbind, lapply(stored, `[[`, name)), simplify = FALSE)
}
