"""PPO rollout collection in Pesten, the Dutch Crazy Eights, with two versions of each part."""
