"""Write renv.lock from the R library in use: BASiCS and everything that it depends on, at the installed versions."""

import json
from pathlib import Path

import click

import bridge

_CLOSURE = """function() {
    installed <- utils::installed.packages(fields = "biocViews")
    installed <- installed[!duplicated(installed[, "Package"]), ]
    needs <- function(names, ...) tools::package_dependencies(names, installed, ...)
    base <- rownames(installed)[installed[, "Priority"] %in% "base"]
    names <- setdiff(c("BASiCS", needs("BASiCS", recursive = TRUE)[[1]]), base)
    sapply(names, simplify = FALSE, function(name) {
        about <- utils::packageDescription(name)
        bioconductor <- !is.null(about$biocViews) && !identical(about$Repository, "CRAN")
        list(version = about$Version, bioconductor = bioconductor, needs = needs(name)[[1]])
    })
}"""
# The versions to lock in place of installed ones. Debian's BH is an empty stand-in for the system's Boost headers,
# which CRAN does not have, and Bioconductor 3.16 ended with a later BASiCS than the one in its public repository.
_SERVED = {("BH", "1.74.0-1"): "1.81.0-1", ("BASiCS", "2.10.4"): "2.10.5"}


@click.command(help=__doc__)
@click.option("--bioconductor", default="3.16", show_default=True, help="The release that the packages are from.")
def main(bioconductor: str) -> None:
    packages = {}
    for name, about in sorted(bridge.call(_CLOSURE).items()):
        source = {"Source": "Bioconductor"} if about["bioconductor"] else {"Source": "Repository", "Repository": "CRAN"}
        packages[name] = {
            "Package": name,
            "Version": _SERVED.get((name, about["version"][0]), about["version"][0]),
            **source,
        }
        packages[name]["Requirements"] = sorted(about["needs"])
    lock = {
        "R": {"Version": bridge.installation().r, "Repositories": []},
        "Bioconductor": {"Version": bioconductor},
        "Packages": packages,
    }
    (Path(__file__).parents[1] / "renv.lock").write_text(json.dumps(lock, indent=2) + "\n")
    click.echo(f"Locked {len(packages)} packages.")


if __name__ == "__main__":
    main()
