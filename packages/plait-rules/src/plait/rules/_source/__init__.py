"""Finding the syntax tree of a function, and compiling one as Python did."""
