"""`python -m cmdpkit` is the `cmdpkit` command."""

from cmdpkit.cli import main

if __name__ == "__main__":
    main()
