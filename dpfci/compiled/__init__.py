"""How numba code is built, checked and cached, and its tools: pointers, records, an arena and lanes."""
