from pyvalid.cli import main

main(prog_name="pyvalid")
