"""One module a rule: read the inputs, call the library, write the outputs."""
