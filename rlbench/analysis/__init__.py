"""What the samples say, as numbers and codes. Every sentence about them is in a template."""
