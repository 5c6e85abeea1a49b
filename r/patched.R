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

# One iteration, as a function of the current values and proposal variances.
# The compiled steps write into the scratch vectors that they are given, so each gets fresh ones.
patched_sweep <- function(steps, data, prior, lowest, regression, trade_phi) {
  counts <- data$counts
  spikes <- data$spikes
  q <- nrow(counts)
  n <- ncol(counts)
  gene_totals <- rowSums(counts)
  cell_totals <- colSums(counts)
  # With no molecules and phi = 1, the step for nu with spike-ins is the step without them.
  all_totals <- if (is.null(spikes)) cell_totals else cell_totals + spikes$counts
  molecules <- if (is.null(spikes)) 0 else spikes$molecules
  batch <- as.integer(data$batch)
  batch_design <- 1 * outer(batch, seq_len(nlevels(data$batch)), "==")
  batch_sizes <- colSums(batch_design)
  beta_precision <- solve(prior$V)
  beta_pull <- drop(beta_precision %*% prior$m)
  design_at <- function(mu) {
    steps$.designMatrix(k = prior$k, RBFLocations = prior$RBFLocations, mu = mu, variance = prior$variance)
  }

  update_mu <- function(now, variance, kappa) {
    if (is.null(spikes)) {
      prior_gain <- function(proposed, step) {
        gain <- -step * (log(now$mu) - prior$mu.mu + step / 2) / prior$s2.mu
        if (!regression) {
          return(gain)
        }
        log_delta <- log(now$delta)
        squares <- (log_delta - now$design %*% now$beta)^2 - (log_delta - design_at(proposed) %*% now$beta)^2
        gain + now$lambda * drop(squares) / (2 * now$sigma2)
      }
      constrained_mu_move(now$mu, variance, counts, gene_totals, now$delta, kappa, data$pinned, prior_gain)
    } else if (regression) {
      steps$.muUpdateReg(
        mu0 = now$mu, prop_var = variance, Counts = counts, delta = now$delta, phinu = kappa,
        sum_bycell_bio = gene_totals, mu_mu = prior$mu.mu, s2_mu = prior$s2.mu, q0 = q, n = n,
        mu1 = numeric(q), u = numeric(q), ind = numeric(q), k = prior$k, lambda = now$lambda, beta = now$beta,
        X = now$design, sigma2 = now$sigma2, variance = prior$variance,
        FixLocations = TRUE, RBFMinMax = TRUE, RBFLocations = prior$RBFLocations, exponent = 1, mintol = lowest$mu
      )
    } else {
      steps$.muUpdate(
        mu0 = now$mu, prop_var = variance, Counts = counts, invdelta = 1 / now$delta, phinu = kappa,
        sum_bycell_bio = gene_totals, mu_mu = prior$mu.mu, s2_mu = prior$s2.mu, q0 = q, n = n,
        mu1 = numeric(q), u = numeric(q), ind = numeric(q), exponent = 1, mintol = lowest$mu
      )
    }
  }

  update_delta_under <- function(gamma, delta, variance, rows, mu, kappa) {
    size <- length(delta)
    steps$.deltaUpdate(
      delta0 = delta, prop_var = variance, Counts = rows, mu = mu, phinu = kappa, a_delta = prior$a.delta,
      b_delta = prior$b.delta, s2delta = prior$s2.delta, prior_delta = if (gamma) 1 else 2, q0 = size, n = n,
      delta1 = numeric(size), u = numeric(size), ind = numeric(size), exponent = 1, mintol = lowest$delta
    )
  }

  update_delta <- function(now, variance, kappa) {
    delta <- now$delta
    if (regression) {
      return(steps$.deltaUpdateReg(
        delta0 = delta, prop_var = variance, Counts = counts, mu = now$mu, phinu = kappa, q0 = q, n = n,
        delta1 = numeric(q), u = numeric(q), ind = numeric(q), lambda = now$lambda, X = now$design,
        sigma2 = now$sigma2, beta = now$beta, exponent = 1, mintol = lowest$delta
      ))
    }
    if (prior$contamination %in% 0:1) {
      return(update_delta_under(prior$contamination == 1, delta, variance, counts, now$mu, kappa))
    }
    # Draw each gene's component given delta, then update delta under that component's prior.
    log_odds <- stats::dgamma(delta, prior$a.delta, prior$b.delta, log = TRUE) -
      stats::dlnorm(delta, 0, sqrt(prior$s2.delta), log = TRUE)
    is_gamma <- stats::rlogis(q) < stats::qlogis(prior$contamination) + log_odds
    updated <- matrix(0, q, 2)
    for (gamma in c(TRUE, FALSE)) {
      genes <- which(is_gamma == gamma)
      if (length(genes)) {
        rows <- counts[genes, , drop = FALSE]
        updated[genes, ] <- update_delta_under(gamma, delta[genes], variance[genes], rows, now$mu[genes], kappa)
      }
    }
    updated
  }

  update_trend <- function(now) {
    design <- now$design
    log_delta <- log(now$delta)
    precision <- beta_precision + crossprod(design * sqrt(now$lambda))
    covariance <- chol2inv(chol.default(precision))
    centre <- drop(covariance %*% (crossprod(design, now$lambda * log_delta) + beta_pull))
    now$beta <- drop(steps$.betaUpdateReg(sigma2 = now$sigma2, VAux = covariance, mAux = centre))
    now$sigma2 <- steps$.sigma2UpdateReg(
      delta = now$delta, beta = now$beta, lambda = now$lambda, V1 = precision, mInvVm0 = sum(prior$m * beta_pull),
      m = centre, sigma2_a0 = prior$a.sigma2, sigma2_b0 = prior$b.sigma2, q0 = q, exponent = 1
    )
    now$lambda <- drop(steps$.lambdaUpdateReg(
      delta = now$delta, X = design, beta = now$beta, sigma2 = now$sigma2, eta = prior$eta, q0 = q,
      lambda1 = numeric(q), exponent = 1
    ))
    now$epsilon <- log_delta - drop(design %*% now$beta)
    now
  }

  function(now, variance) {
    phi <- rep(1, n)
    phi_step <- NULL
    if (!is.null(spikes)) {
      phi_step <- steps$.phiUpdate(
        phi0 = now$phi, prop_var = variance$phi, Counts = counts, mu = now$mu, invdelta = 1 / now$delta, nu = now$nu,
        aphi = prior$p.phi, sum_bygene_bio = cell_totals, q0 = q, n = n, phi1 = numeric(n), exponent = 1
      )
      phi <- drop(phi_step$phi)
      if (trade_phi) {
        factors <- phi_trade(phi, now$nu, now$s, spikes, prior)
        phi <- phi * factors
        now$nu <- now$nu / factors
        now$s <- now$s / factors
      }
      now$phi <- phi
    }
    theta_step <- steps$.thetaUpdateBatch(
      theta0 = now$theta, prop_var = variance$theta, BatchDesign = batch_design, BatchSizes = batch_sizes, s = now$s,
      nu = now$nu, a_theta = prior$a.theta, b_theta = prior$b.theta, n = n, nBatch = length(batch_sizes),
      exponent = 1, mintol = lowest$theta
    )
    now$theta <- theta_step[, 1]
    cell_theta <- now$theta[batch]
    kappa <- phi * now$nu

    if (regression && is.null(now$design)) now$design <- design_at(now$mu)
    mu_step <- update_mu(now, variance$mu, kappa)
    now$mu <- mu_step[, 1]
    if (regression) now$design <- design_at(now$mu)
    now$s <- drop(steps$.sUpdateBatch(
      s0 = now$s, nu = now$nu, thetaBatch = cell_theta, as = prior$a.s, bs = prior$b.s, BatchDesign = batch_design,
      n = n, s1 = now$s + 0, exponent = 1
    ))
    delta_step <- update_delta(now, variance$delta, kappa)
    now$delta <- delta_step[, 1]
    nu_step <- steps$.nuUpdateBatch(
      nu0 = now$nu, prop_var = variance$nu, Counts = counts, SumSpikeInput = molecules, BatchDesign = batch_design,
      mu = now$mu, invdelta = 1 / now$delta, phi = phi, s = now$s, thetaBatch = cell_theta, sum_bygene_all = all_totals,
      q0 = q, n = n, nu1 = numeric(n), u = numeric(n), ind = numeric(n), exponent = 1, mintol = lowest$nu
    )
    now$nu <- nu_step[, 1]
    list(
      values = if (regression) update_trend(now) else now,
      accepted = list(
        mu = mu_step[, 2], delta = delta_step[, 2], phi = phi_step$ind, nu = nu_step[, 2], theta = theta_step[, 2]
      )
    )
  }
}
