"""`python -m sttm` is the `sttm` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="sttm")
