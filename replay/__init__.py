"""Events, readers, injection, the engine, metrics and the run folder."""
