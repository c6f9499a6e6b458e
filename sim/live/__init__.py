"""Live runs: the plant over real Modbus/TCP on loopback, and passive watching of an interface."""
