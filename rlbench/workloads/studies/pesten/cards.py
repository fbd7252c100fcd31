"""Cards, actions and the observation's layout.

Cards 0 to 47 are four suits of A 2 3 4 5 6 7 8 9 10 Q K. Jacks and jokers are wild, so their suits
do not matter: 48 is any jack and 49 any joker. A card is also the action that plays it.
"""

JACK, JOKER, CARD_TYPES = 48, 49, 50
FIRST_SUIT, PASS, ACTIONS = 50, 54, 55  # the actions that name a suit, and the last one

WILD = 4  # a fifth suit
ACE, TWO, SEVEN, EIGHT, JACK_RANK, JOKER_RANK = 0, 1, 6, 7, 12, 13
SUIT_OF = (*(card // 12 for card in range(JACK)), WILD, WILD)
RANK_OF = (*(card % 12 for card in range(JACK)), JACK_RANK, JOKER_RANK)
IS_SPECIAL = tuple(rank in (ACE, TWO, SEVEN, EIGHT, JACK_RANK, JOKER_RANK) for rank in RANK_OF)
DECK = (*range(JACK), *[JACK] * 4, *[JOKER] * 2)

HAND_SIZE, MOST_PLAYERS, MOST_TURNS = 7, 4, 500
TWO_PENALTY, JOKER_PENALTY, SPECIAL_EXIT_PENALTY = 2, 5, 2
NOBODY = NO_CARD = -1
EVERY_SEAT = -1  # as the learner's seat, in self-play

# Where each part of an observation starts. The 13 hand sizes go round the table from one's own.
HAND, PLAYABLE, TALLIES, CHOOSING, HAND_SIZES, SEAT, DIRECTION = 0, 50, 100, 105, 106, 119, 120
OBSERVATIONS = 121
