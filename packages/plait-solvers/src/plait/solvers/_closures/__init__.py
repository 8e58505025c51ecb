"""Finding the values that a callback holds, and making it again around other values."""
