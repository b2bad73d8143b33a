"""Models and rules as an analyst writes them: with no import of ours."""


def reorder(stock, s=30, S=150):
    return S - stock if stock <= s else 0


def shop(rng, decide, record, shelves=2, days=20, mean=20):
    stock = 50
    for _ in range(days):
        order = decide(stock)
        assert type(order) is type(shelves) is int and 1 <= shelves <= 3
        demand = int(rng.poisson(mean))
        sold = min(stock + order, 100 * shelves, demand)
        stock = min(stock + order, 100 * shelves) - sold
        record(held=stock, orders=order > 0, rent=15 * shelves, sold=sold, demand=demand)


def bowl(rng, x=0.0, n=1, order="fifo"):
    """Least, at 0, for x = 0.3, n = 7 and "shortest". Its noise is the same at all settings."""
    assert type(x) is float and type(n) is int
    return {"cost": 10 * (x - 0.3) ** 2 + (n - 7) ** 2 / 10 + (order != "shortest") + rng.normal()}


def stall(rng, decide, record, size=1):
    """Offering pays the shopper's mood times the size. Ten shoppers and the rent make size 3 the best."""
    record(cost=size**2 / 1.2)
    for _ in range(10):
        mood = rng.uniform(-2, 2)
        record(cost=-mood * size * decide(mood, actions=2))


def dial(rng, x=0.2, centre=0.5):
    """`miss` + p × `spent` is least at x = centre − p / 2."""
    return {"miss": (x - centre) ** 2 + 0.05 * (1 + x) * rng.normal(), "spent": x + 0.1 * rng.normal()}


def offers(rng, decide, record):
    """Taking those worth more than w takes 10 (1 − w) of them, and earns 5 (1 − w²)."""
    for worth in rng.random(10).tolist():
        takes = decide(worth, actions=2)
        record(earned=worth * takes, taken=takes)


def above(worth, least=0.9):
    return int(worth > least)


DIAL = {"problem": "tests.models:dial", "vary": {"x": (0.0, 1.0)}, "minimize": "miss"}
SHOP = {
    "problem": "tests.models:shop",
    "policy": "tests.models:reorder",
    "vary": {"s": (0, 150), "S": (0, 300), "shelves": (1, 3)},
    "minimize": "held + 64 * orders + rent + 10 * (demand - sold)",
}
BOWL = {
    "problem": "tests.models:bowl",
    "vary": {"x": (-1.0, 1.0), "n": (0, 10), "order": ["fifo", "shortest", "random"]},
}
