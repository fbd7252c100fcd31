"""Parkour: run and jump across floating platforms to a beacon. An env for `steps`.

- Actions are `controls` (forward, strafe and turn, each from -1 to 1) and `buttons` (jump, sprint).
- Physics has gravity, acceleration and friction, with less grip in the air. Each axis is swept up
  to the first face in the way, so nothing tunnels.
- The reward is progress towards the beacon in metres, plus 10 on reaching it. An episode also ends
  4 m below the lowest platform.
- Observations are 10 values (velocity, heading, ground contact, and the way to the beacon with its
  length), then 6 for each sensed platform (where it is, its half sizes, and 1). They are in the
  agent's frame, but for the heading and the half sizes. The nearest platform comes first, ties go
  by index, and padding is zeros.
"""
