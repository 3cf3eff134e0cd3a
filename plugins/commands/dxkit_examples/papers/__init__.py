"""`dxkit papers`: the experiments of DeepXplore and MaXplore, done again."""
