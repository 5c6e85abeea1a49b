# The two Metropolis moves of the patched sampler that BASiCS has no step for.

#' Update mu without spike-ins, keeping the mean of log mu over the `pinned` genes where it is.
#'
#' Target: the conditional posterior of log mu on that plane.
#' Proposal: pinned genes are paired at random, and a pair's log mu move by +h and -h with h normal, so every gene's
#' likelihood counts. The other genes move alone. Either way it is a symmetric random walk on log mu.
#' Acceptance: log r is the sum, over the one or two genes, of
#'
#'   h sum_j x_ij - sum_j (x_ij + 1 / delta_i) log[(e^h mu_i nu_j + 1 / delta_i) / (mu_i nu_j + 1 / delta_i)]
#'     + the change in the log prior density of log mu_i.
#'
#' Returns the new mu and whether each gene moved, as two columns, like BASiCS's steps.
#'
#' @param prior_gain A function of the proposed mu and its step in log mu: each gene's change in log prior density.
constrained_mu_move <- function(mu, variance, counts, totals, delta, nu, pinned, prior_gain) {
  n_genes <- length(mu)
  shuffled <- which(pinned)[sample.int(sum(pinned))]
  half <- seq_len(length(shuffled) %/% 2)
  up <- shuffled[half]
  down <- shuffled[length(half) + half]

  noise <- stats::rnorm(n_genes)
  step <- noise * sqrt(variance) * !pinned
  step[up] <- noise[up] / sqrt(1 / variance[up] + 1 / variance[down])
  step[down] <- -step[up]
  proposed <- mu * exp(step)

  growth <- log1p(expm1(step) / (1 + tcrossprod(1 / (mu * delta), 1 / nu)))
  gain <- totals * step - drop(((counts + 1 / delta) * growth) %*% rep(1, length(nu)))
  gain <- gain + prior_gain(proposed, step)
  gain[up] <- gain[up] + gain[down]
  accepted <- !is.na(gain) & log(stats::runif(n_genes)) < gain
  accepted[down] <- accepted[up]
  mu[accepted] <- proposed[accepted]
  cbind(mu, accepted)
}

#' The factors by which random pairs of cells trade phi. Dividing nu and s by them leaves phi nu and nu / s alone.
#'
#' That is the direction that BASiCS's own steps barely explore, and it needs no pass over the genes' counts.
#'
#' Target: the joint posterior of the pair's phi, nu and s along that curve, with the sum of their phi fixed.
#' Proposal: a normal random walk on the log of the ratio of their phi, which multiplies phi_j by f_j.
#' Acceptance: with y_j the cell's spike-in count, M the molecules added to it, and p_j its Dirichlet concentration,
#'
#'   log r = sum over the pair of (p_j - y_j - a_s) log f_j - (M nu_j + b_s s_j) (1 / f_j - 1).
#'
#' The Jacobians of the log scale turn the priors' powers p - 1 and a_s - 1 into p and a_s.
phi_trade <- function(phi, nu, s, spikes, prior) {
  n_pairs <- length(phi) %/% 2
  cells <- sample.int(length(phi), 2 * n_pairs)
  first <- seq_len(n_pairs)
  second <- n_pairs + first
  held <- phi[cells]
  concentration <- prior$p.phi[cells]
  seen <- spikes$counts[cells] + prior$a.s
  information <- seen + concentration

  odds <- exp(stats::rnorm(n_pairs) * 4 / sqrt(information[first] + information[second]))
  shrink <- (held[first] + held[second]) / (held[first] * odds + held[second])
  factor <- c(odds * shrink, shrink)
  gain <- (concentration - seen) * log(factor) - (spikes$molecules * nu + prior$b.s * s)[cells] * (1 / factor - 1)
  accepted <- rep(log(stats::runif(n_pairs)) < gain[first] + gain[second], 2)
  factors <- rep(1, length(phi))
  factors[cells[accepted]] <- factor[accepted]
  factors
}
