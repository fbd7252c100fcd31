"""Holds two trainings in step: the follower compares its values, and takes the leader's."""
