# Call a function that a user's file defines, such as a simulator. The file is read anew each time, so an edit counts.
call_user_function <- function(path, name, seed, arguments) {
  defined <- new.env(parent = globalenv())
  source(path, local = defined, chdir = TRUE, encoding = "UTF-8")
  if (!is.function(defined[[name]])) stop("It defines no function called ", name, ".")
  set.seed(seed)
  do.call(defined[[name]], arguments)
}
