"""One module per library. Each has `make(request)`, and is imported only when it is used."""
