"""Python source and directives to IR and host code, with syntax and type diagnostics."""
