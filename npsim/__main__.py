from npsim.cli import main

main(prog_name="npsim")
