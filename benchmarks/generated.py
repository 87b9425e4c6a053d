"""Two tables of made-up customers, of any size, whose true matches are known."""

import numpy as np

SYLLABLES = [
    a + b
    for a in "b ch d f g h k l m n p r s st t v w".split()
    for b in "a e i o u ar el in".split()
]
COLUMNS = ["name", "address", "city", "phone", "year"]


def customers(count, seed=0):
    """-> left rows, right rows, and the true pairs. Half of the rows have a partner."""
    rng = np.random.default_rng(seed)

    def words(distinct):
        """Some are far commoner than others, as real names are."""
        spelt = [
            "".join(rng.choice(SYLLABLES, rng.integers(2, 4))).title() for _ in range(distinct)
        ]
        chances = 1 / (np.arange(distinct) + 10)
        return rng.choice(spelt, count * 3 // 2, p=chances / chances.sum()).tolist()

    def spoilt(cell):
        luck, at = rng.random(), rng.integers(len(cell))
        return "" if luck < 0.1 else cell[:at] + cell[at + 1 :] if luck < 0.35 else cell

    people = [
        [
            f"{first} {last}",
            f"{rng.integers(1, 300)} {street} Street",
            city,
            f"{rng.integers(200, 999)}-{rng.integers(10**6, 10**7)}",
            str(rng.integers(1940, 2005)),
        ]
        for first, last, street, city in zip(*map(words, (2000, 10_000, 3000, 300)), strict=True)
    ]
    order = count // 2 + rng.permutation(count)
    right = [[*map(spoilt, people[k][:4]), people[k][4]] for k in order]
    pairs = {(int(k), row) for row, k in enumerate(order) if k < count}
    return people[:count], right, pairs
