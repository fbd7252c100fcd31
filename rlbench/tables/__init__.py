"""Records to Parquet tables and a manifest, and back."""
