"""Campaigns: the judge and the record of a series of edits that make one training faster."""
