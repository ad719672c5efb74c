"""What the compiler can find wrong, and how it says so."""
