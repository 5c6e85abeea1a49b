name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  with-basics:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      PYVALID_REQUIRE: basics # a skipped live test is a failure
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
      - uses: r-lib/actions/setup-r@v2
        with:
          r-version: renv
          use-public-rspm: true
      - name: Install BASiCS from Bioconductor, as renv.lock pins it
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq libcurl4-openssl-dev libglpk-dev libtirpc-dev libxml2-dev
          Rscript -e 'install.packages("renv")'
          Rscript -e 'renv::restore(lockfile = "renv.lock", library = .libPaths()[1], prompt = FALSE)'
      - run: .ci/run
