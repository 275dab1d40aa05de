"""This runs the command line for `python -m dpfci`."""

from dpfci.cli import main

if __name__ == "__main__":
    main()
