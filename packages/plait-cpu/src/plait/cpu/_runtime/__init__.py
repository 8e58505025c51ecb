"""What runs the routines: the machine code and its cache, the threads and the memory."""
