"""What runs the routines: their machine code, their launch, their plans and their memory."""
