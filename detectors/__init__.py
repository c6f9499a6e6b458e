"""Built-in detectors, and adapters from other libraries' models to the engine's contract."""
