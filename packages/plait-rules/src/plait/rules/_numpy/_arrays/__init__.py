"""Making arrays, rearranging them, and reading or writing their parts."""
