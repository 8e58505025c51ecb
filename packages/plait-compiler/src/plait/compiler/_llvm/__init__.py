"""From the typed form to machine code, through LLVM."""
