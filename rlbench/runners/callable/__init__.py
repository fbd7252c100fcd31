"""A function or a class, which its worker calls many times."""
