# BASiCS's compiled update steps. They are internal to the package, so their arguments are checked before use.

# BASiCS rejects proposals below these, which truncates the prior. They are as low as its arithmetic allows:
# its differences of lgamma(1 / delta) and its draws of s given a small theta are noise further down.
LOWEST <- list(mintol_mu = 1e-300, mintol_nu = 1e-300, mintol_delta = 1e-8, mintol_theta = 1e-6)

STEP_ARGUMENTS <- c(
  .muUpdate = "mu0 prop_var Counts invdelta phinu sum_bycell_bio mu_mu s2_mu q0 n mu1 u ind exponent mintol",
  .muUpdateReg = "mu0 prop_var Counts delta phinu sum_bycell_bio mu_mu s2_mu q0 n mu1 u ind k lambda beta X sigma2
    variance FixLocations RBFMinMax RBFLocations exponent mintol",
  .deltaUpdate = "delta0 prop_var Counts mu phinu a_delta b_delta s2delta prior_delta q0 n delta1 u ind exponent
    mintol",
  .deltaUpdateReg = "delta0 prop_var Counts mu phinu q0 n delta1 u ind lambda X sigma2 beta exponent mintol",
  .phiUpdate = "phi0 prop_var Counts mu invdelta nu aphi sum_bygene_bio q0 n phi1 exponent",
  .nuUpdateBatch = "nu0 prop_var Counts SumSpikeInput BatchDesign mu invdelta phi s thetaBatch sum_bygene_all q0 n
    nu1 u ind exponent mintol",
  .sUpdateBatch = "s0 nu thetaBatch as bs BatchDesign n s1 exponent",
  .thetaUpdateBatch = "theta0 prop_var BatchDesign BatchSizes s nu a_theta b_theta n nBatch exponent mintol",
  .betaUpdateReg = "sigma2 VAux mAux",
  .sigma2UpdateReg = "delta beta lambda V1 mInvVm0 m sigma2_a0 sigma2_b0 q0 exponent",
  .lambdaUpdateReg = "delta X beta sigma2 eta q0 lambda1 exponent",
  .designMatrix = "k RBFLocations mu variance",
  .estimateRBFLocations = "log_mu k RBFMinMax",
  .EmpiricalBayesMu = "Data s2_mu with_spikes log_scale"
)

#' The internal functions of BASiCS that are used here, as a named list, or an error if any has changed.
basics_steps <- function(wanted = names(STEP_ARGUMENTS), namespace = asNamespace("BASiCS")) {
  sapply(wanted, simplify = FALSE, function(name) {
    step <- get0(name, namespace, mode = "function", inherits = FALSE)
    expected <- strsplit(STEP_ARGUMENTS[[name]], "\\s+")[[1]]
    found <- if (!is.null(step)) names(formals(step))
    if (!setequal(found, expected)) {
      stop(
        "BASiCS ", utils::packageVersion("BASiCS"), " is not a version that this code knows: its internal step ", name,
        if (is.null(step)) " is missing" else paste0(" takes (", toString(found), "), not (", toString(expected), ")"),
        ". Use BASiCS 2.10.4 or 2.15.5, or another engine.",
        call. = FALSE
      )
    }
    step
  })
}
