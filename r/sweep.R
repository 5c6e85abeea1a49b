# One iteration of the patched sampler: BASiCS's compiled steps, in its order, and the moves of moves.R.
#
# Each step targets one block's posterior given all the others. Below, NB_ij is the negative binomial mass of gene i's
# count in cell j, with mean mu_i phi_j nu_j and over-dispersion delta_i. A "log walk" proposes x' = x exp(h) with h
# normal, and accepts with probability min(1, r), where r = target(x') x' / (target(x) x): x is the log's Jacobian.

# Returns a function of the current values and proposal variances.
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

  # mu_i: a log walk on LogNormal(mu_i) prod_j NB_ij. The regression adds the density of delta_i given mu_i.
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

  # delta_i: a log walk on prior(delta_i) prod_j NB_ij. With the regression the prior is
  # LogNormal(trend(mu_i), sigma2 / lambda_i).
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
    # The mixture: each gene's component is drawn exactly given delta, with odds eps Gamma / ((1 - eps) LogNormal).
    # delta then walks under that component's prior.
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

  # Three exact draws, always accepted. With X the design, y = log delta, e = y - X beta and P = V^-1 + X' Lambda X:
  #   beta ~ Normal(P^-1 (X' Lambda y + V^-1 m), sigma2 P^-1),
  #   sigma2 ~ InverseGamma(a + (q + k) / 2, b + [e' Lambda e + (beta - m)' V^-1 (beta - m)] / 2),
  #   lambda_i ~ Gamma((eta + 1) / 2, (eta + e_i^2 / sigma2) / 2).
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
      # All phi at once, on Dirichlet(phi / n; p) prod_ij NB_ij. The proposal is g(phi' | phi) = n Dirichlet(c phi),
      # with c tuned, and r = target(phi') g(phi | phi') / (target(phi) g(phi' | phi)).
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
    # theta_b: a log walk on Gamma(theta_b) prod_j Gamma(nu_j; 1 / theta_b, 1 / (s_j theta_b)), over the batch's cells.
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
    # s_j: an exact draw from the generalised inverse Gaussian s^(a_s - 1 / theta - 1) exp(-b_s s - nu_j / (theta s)).
    now$s <- drop(steps$.sUpdateBatch(
      s0 = now$s, nu = now$nu, thetaBatch = cell_theta, as = prior$a.s, bs = prior$b.s, BatchDesign = batch_design,
      n = n, s1 = now$s + 0, exponent = 1
    ))
    delta_step <- update_delta(now, variance$delta, kappa)
    now$delta <- delta_step[, 1]
    # nu_j: a log walk on Gamma(nu_j; 1 / theta, 1 / (s_j theta)) Poisson(spike-in counts; molecules nu_j) prod_i NB_ij.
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
