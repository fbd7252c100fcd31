"""From a config file to the cases that it means."""
