"""One case's shop, spreadsheets and mailbox."""

import random
from dataclasses import dataclass, field

SPREADSHEET = "Stock Alerts"
SHEET = "Alerts"
COLUMNS = [
    "Product ID",
    "Product Name",
    "SKU",
    "Current Stock",
    "Safety Threshold",
    "Supplier Name",
    "Supplier ID",
    "Supplier Contact",
]
REPORT_CUTOFF = 10
"""What the shop's own low-stock report takes for every product's threshold."""

_SUPPLIERS = ["Alder", "Brightway", "Corvid", "Dunmore", "Eastgate", "Fenwick", "Galloway", "Hale"]
_BRANDS = ["Arbor", "Borealis", "Cinder", "Drift", "Ember", "Fjord", "Granite", "Halo", "Iris"]
_GRADES = ["Mini", "Plus", "Pro", "Classic", "Travel"]
_GOODS = {
    "Kettle": "Kitchen",
    "Blender": "Kitchen",
    "Desk Lamp": "Office",
    "Keyboard": "Office",
    "Headphones": "Audio",
    "Speaker": "Audio",
    "Backpack": "Outdoors",
    "Lantern": "Outdoors",
    "Yoga Mat": "Fitness",
    "Water Bottle": "Fitness",
}


@dataclass(frozen=True)
class Supplier:
    name: str
    id: str
    contact: str


@dataclass(frozen=True)
class Product:
    id: int
    name: str
    sku: str
    category: str
    price: float
    stock: int
    threshold: int
    supplier: Supplier

    @property
    def low(self) -> bool:
        return self.stock < self.threshold


@dataclass
class Spreadsheet:
    id: str
    title: str
    sheets: dict[str, list[list[str]]]

    @property
    def url(self) -> str:
        return f"https://sheets.example.com/d/{self.id}"


@dataclass(frozen=True)
class Email:
    to: str
    subject: str
    body: str


@dataclass
class World:
    products: list[Product]
    alerts: Spreadsheet
    spreadsheets: list[Spreadsheet]
    manager: str
    account: dict[str, str]
    logged_in: bool = False
    sent: list[Email] = field(default_factory=list)


def generate(seed: int, low: int, normal: int) -> World:
    rng = random.Random(f"stock_alert {seed}")
    products = _products(rng, low, normal)
    listed = rng.choice([product for product in products if product.low])
    supplier = listed.supplier
    row = [listed.id, listed.name, listed.sku, listed.stock, listed.threshold]
    row += [supplier.name, supplier.id, supplier.contact]
    books = {
        SPREADSHEET: {SHEET: [list(COLUMNS), [str(cell) for cell in row]]},
        "Marketing Calendar": {"Campaigns": [["Month", "Campaign"], ["May", "Outdoor week"]]},
        "Warehouse Rota": {"Shifts": [["Day", "Lead"], ["Monday", "Ines"], ["Tuesday", "Tomas"]]},
    }
    spreadsheets = [Spreadsheet(rng.randbytes(6).hex(), *book) for book in books.items()]
    return World(
        products,
        alerts=spreadsheets[0],
        spreadsheets=sorted(spreadsheets, key=lambda spreadsheet: spreadsheet.id),
        manager=f"{rng.choice(['r.okafor', 'm.lindqvist', 'j.paredes', 'a.sato'])}@example.com",
        account={"email": "inventory@example.com", "password": rng.randbytes(5).hex()},
    )


def _products(rng: random.Random, low: int, normal: int) -> list[Product]:
    # In every case the report misses two low products, so one that the sheet does not list yet,
    # and one normal product is exactly at its threshold.
    levels = []
    for index in range(low):
        threshold = rng.randint(20, 50)
        levels.append((rng.randrange(REPORT_CUTOFF if index < 2 else 0, threshold), threshold))
    for index in range(normal):
        threshold = rng.randint(10, 30)
        levels.append((threshold + (rng.randint(0, 100) if index else 0), threshold))
    rng.shuffle(levels)

    suppliers = [
        Supplier(f"{name} Trading", f"SUP-{rng.randint(100, 999)}", f"sales@{name.lower()}.example")
        for name in _SUPPLIERS
    ]
    kinds = [(brand, good, grade) for brand in _BRANDS for good in _GOODS for grade in _GRADES]
    codes = rng.sample(range(10_000, 100_000), len(levels))
    return [
        Product(
            id=101 + index,
            name=f"{brand} {good} {grade}",
            sku=f"{good[:3].upper()}-{codes[index]}",
            category=_GOODS[good],
            price=rng.randint(9, 240) + 0.99,
            stock=levels[index][0],
            threshold=levels[index][1],
            supplier=rng.choice(suppliers),
        )
        for index, (brand, good, grade) in enumerate(rng.sample(kinds, len(levels)))
    ]
