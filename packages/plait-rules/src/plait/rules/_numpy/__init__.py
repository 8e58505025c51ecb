"""The rules for NumPy, one module for each family. Importing a module registers its rules."""
