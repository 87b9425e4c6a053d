"""Run npsim from a checkout: python cli.py train"""

from npsim.cli import main

if __name__ == "__main__":
    main(prog_name="npsim")
