# Starting values and proposal variances for a BASiCS chain.

#' A random start about one posterior standard deviation from a rough fit, as the `Start` list of `BASiCS_MCMC`.
#'
#' BASiCS moves phi so slowly that a chain never forgets a poor start, and adapts its proposals so slowly that
#' they too are best set from the Fisher information. Empty cells and genes are allowed.
#'
#' @param counts Genes by cells.
#' @param spikes NULL, or a list of each cell's total spike-in `counts` and the total `molecules` added to a cell.
#' @param prior A `BASiCS_PriorParam` list.
#' @param constraint,pinned Without spike-ins: the mean of log mu (NULL leaves it to the data), over these genes.
dispersed_start <- function(counts, spikes, prior, constraint = NULL, pinned = rowSums(counts) > 0) {
  n_genes <- nrow(counts)
  n_cells <- ncol(counts)
  jitter <- function(value, information) value * exp(stats::rnorm(length(value)) / sqrt(information))
  log_step <- function(information) log(2.4^2 / information)

  rough <- rough_fit(counts)
  kappa <- jitter(rough$kappa, rough$about_kappa)
  if (is.null(spikes)) {
    # BASiCS picks its reference genes by the starting mu. So this is, like its own, the mean normalised count.
    sizes <- colSums(counts) + 0.5
    mu <- unname(drop(counts %*% (mean(sizes) / sizes))) / n_cells
    mu[mu == 0] <- 0.5 / n_cells
    scale <- if (is.null(constraint)) 1 else exp(mean(log(mu[pinned])) - constraint)
    phi <- NULL
    nu <- kappa * scale
    about_nu <- 0
  } else {
    mu <- jitter(rough$mu, rough$about_mu)
    # The mode of nu given the spike-ins and kappa = phi nu, with phi about Gamma(p, p).
    pull <- prior$p.phi * kappa * (mean(spikes$counts) + 0.5) / spikes$molecules
    excess <- spikes$counts + 0.5 - prior$p.phi
    nu <- (excess + sqrt(excess^2 + 4 * spikes$molecules * pull)) / (2 * spikes$molecules)
    about_nu <- spikes$molecules * nu + pull / nu
    nu <- jitter(nu, about_nu + 1)
    scale <- 1 / mean(kappa / nu)
    phi <- scale * kappa / nu
  }
  list(
    mu0 = mu / scale,
    delta0 = jitter(rough$delta, rough$about_delta),
    phi0 = phi,
    nu0 = nu,
    s0 = jitter(nu, 10),
    theta0 = stats::runif(1, 0.1, 1),
    beta0 = numeric(prior$k),
    sigma20 = jitter(1, 4),
    lambda0 = rep(1, n_genes),
    ls.mu0 = log_step(rough$about_mu),
    ls.delta0 = log_step(rough$about_delta),
    # This one is a Dirichlet concentration: the value at which a joint move is accepted 44% of the time.
    ls.phi0 = if (!is.null(phi)) log(sum(rough$about_kappa / phi) / 2.4),
    ls.nu0 = log_step(rough$about_kappa + about_nu),
    ls.theta0 = log_step(n_cells / 2)
  )
}

# Shrunken moment estimates of the negative binomial with mean mu kappa, and the information about their logs.
rough_fit <- function(counts) {
  kappa <- colSums(counts) + 0.5
  weight <- array(1, dim(counts))
  for (pass in 1:4) {
    kappa <- kappa / mean(kappa)
    mu <- (rowSums(weight * counts) + 0.5) / drop(weight %*% kappa)
    means <- outer(mu, kappa)
    excess <- rowSums(weight^2 * ((counts - means)^2 - means))
    delta <- pmin(pmax((excess + 1) / (rowSums((weight * means)^2) + 2), 0.02), 20)
    weight <- 1 / (1 + delta * means)
    kappa <- (colSums(weight * counts) + 0.5) / (colSums(weight * mu) + 0.5)
  }
  list(
    mu = unname(mu), delta = unname(delta), kappa = unname(kappa),
    about_mu = unname(rowSums(weight * means)) + 2,
    about_delta = unname(rowSums((1 - weight)^2)) / 2 + 2,
    about_kappa = unname(colSums(weight * means)) + 1
  )
}
