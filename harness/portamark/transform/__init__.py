"""IR to IR: from a kernel to the program that one kind of device runs well."""
