"""network=script: running an unmodified PyNN script on any backend."""
