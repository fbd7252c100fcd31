"""Records, tables and manifests on disk. JSON and Arrow end here."""
