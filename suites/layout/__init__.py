"""Records, written once and measured in each layout."""
