"""A harness at work: one case, a server, an exported project and the registry."""
