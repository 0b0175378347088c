"""`python -m rewarp`."""

from rewarp.cli import main

if __name__ == "__main__":
    main()
