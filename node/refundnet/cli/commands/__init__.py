"""One module for each command, under its name. A long group goes on in a second, such as `case_review`."""
