"""The two-player card game Lost Cities, in plain Python and in numba.

A card is 16 × colour + value, and a handshake has value 0. Hands are kept sorted. Action 2·slot
plays a card and 2·slot + 1 discards it; 2·hand draws from the deck, and those after it from a pile.
"""
