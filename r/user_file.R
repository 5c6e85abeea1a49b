# A user's R file as a sampler.

#' The file's `sample_chain`, as a function that takes the arguments of `BASiCS_MCMC`.
#'
#' @param code,name The file's text, and its name for messages.
#' @param folder The working directory that it expects.
#' @param contamination The weight of the Gamma component in delta's prior, which `BASiCS_MCMC` has no argument for.
user_sampler <- function(code, name, folder, contamination) {
  if (dir.exists(folder)) setwd(folder)
  # The file, and whatever it sources, gets an environment of its own, so that it cannot replace pyvalid's functions.
  helpers <- new.env(parent = globalenv())
  own <- new.env(parent = helpers)
  helpers$source <- function(file, local = FALSE, ...) {
    base::source(file, local = if (isTRUE(local)) parent.frame() else if (isFALSE(local)) own else local, ...)
  }
  eval(parse(text = code, srcfile = srcfilecopy(name, code)), own)

  sample_chain <- get0("sample_chain", own, mode = "function", inherits = FALSE)
  if (is.null(sample_chain)) stop("it does not define the function sample_chain(...)")
  taken <- names(formals(sample_chain))
  if (contamination > 0 && !"Contamination" %in% taken) {
    stop("this model has a mixture prior on delta, so sample_chain() needs an argument called Contamination")
  }
  function(Data, ...) {
    arguments <- c(list(Data = quote(Data), ...), if ("Contamination" %in% taken) list(Contamination = contamination))
    do.call("sample_chain", if ("..." %in% taken) arguments else arguments[names(arguments) %in% taken])
  }
}
