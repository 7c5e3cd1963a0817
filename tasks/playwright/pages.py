"""Seeded single-file sites, each with five features and a broken copy for each feature."""

# ruff: noqa: SIM905 - a list literal would take a line for each word

import json
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

_FOLDER = Path(__file__).parent
FEATURES: dict[str, Any] = yaml.safe_load((_FOLDER / "features.yaml").read_text())
_PAGE = (_FOLDER / "page.html").read_text()

CATEGORIES = {
    "online shop": "products: Lamp Rug Kettle Basket",
    "sales dashboard": "reports: Forecast Digest Ledger Summary",
    "news site": "editions: Gazette Bulletin Review Dispatch",
    "restaurant": "dishes: Risotto Curry Salad Stew",
    "travel agency": "trips: Cruise Trek Safari Retreat",
    "online school": "courses: Algebra Drawing Spanish Physics",
    "fitness studio": "classes: Yoga Boxing Pilates Cycling",
    "bookshop": "books: Atlas Memoir Almanac Anthology",
    "music store": "instruments: Cello Banjo Flute Piano",
    "estate agency": "viewings: Cottage Loft Villa Studio",
    "job board": "listings: Designer Analyst Welder Nurse",
    "clinic": "appointments: Checkup Massage Screening Therapy",
    "ticket office": "events: Concert Festival Matinee Lecture",
    "art portfolio": "prints: Portrait Seascape Etching Collage",
    "game store": "games: Quest Racer Puzzle Tactics",
    "car hire firm": "cars: Coupe Van Roadster Camper",
    "charity": "gifts: Blanket Seedling Meal Schoolbag",
    "garden centre": "plants: Fern Orchid Maple Cactus",
    "software firm": "plans: Backup Hosting Mailbox Monitor",
}
_ADJECTIVES = "Amber Coastal Classic Golden Highland Midnight Nordic Rustic Summer Urban".split()
_BRANDS = "Bright Harbour|Oak and Ivy|North Lantern|Blue Meridian|Copper Field|Fable".split("|")
_SENTENCES = (
    "The {} has been a favourite with our regulars for several seasons.",
    "We spent the spring rethinking the {}, and the result surprised us.",
    "Visitors often ask how the {} came about; the answer involves a missed train.",
    "If you are new here, the {} is a good place to begin.",
    "Demand for the {} doubled last year, so we have taken on more help.",
    "Next month we will share what we learned from the {}.",
)


@dataclass(frozen=True)
class Site:
    request: str
    html: str
    faults: dict[str, str]
    """For each feature, by title, a script that breaks it."""

    def copy(self, script: str) -> str:
        return self.html.replace("</body>", f"<script>{script}</script>\n</body>")


def build(seed: str, category: str, features: Sequence[str], alerts: bool, remote: bool) -> Site:
    rng = random.Random(seed)
    noun, _, kinds = CATEGORIES[category].partition(": ")
    names = rng.sample([f"{a} {kind}" for a in _ADJECTIVES for kind in kinds.split()], 12)
    prices = (quarters / 4 for quarters in rng.sample(range(20, 900), 12))
    items = (json.dumps({"name": n, "price": p}) for n, p in zip(names, prices, strict=True))
    brand = rng.choice(_BRANDS)
    shared = {
        "brand": brand,
        "category": category,
        "noun": noun,
        "rate": rng.randint(7, 60),
        "channel": "in an alert dialog" if alerts else "below the form",
    }
    requests, menu, sections, scripts, faults = [], [], [], [], {}
    for name in features:
        feature, anchor = FEATURES[name], f"{rng.choice(('app', 'ui', 'main', 'my'))}-{name}"
        notify = "alert(text);" if alerts else f"byId('{anchor}-message').textContent = text;"
        values = shared | {"id": anchor, "notify": notify}
        title = feature["title"]
        requests.append(f"- {title}: {_fill(feature['request'], values)}")
        menu.append(f'<a href="#{anchor}">{title}</a>')
        markup = _fill(feature["html"], values)
        sections.append(f'<section id="{anchor}">\n<h2>{title}</h2>\n{markup}</section>')
        scripts.append(_fill(feature["script"], values))
        faults[title] = _fill(rng.choice(feature["faults"]), values)
    parts = shared | {
        "hue": rng.randrange(360),
        "remote": '<link rel="stylesheet" href="https://fonts.example/inter.css">' * remote,
        "menu": "\n".join(menu),
        "items": "[\n  " + ",\n  ".join(items) + "\n]",
        "scripts": "\n".join(scripts),
    }
    length = min(31_000, max(11_000, rng.lognormvariate(9.78, 0.25)))
    while len(html := _fill(_PAGE, parts | {"sections": "\n".join(sections)})) < length:
        sections.insert(rng.randint(0, len(sections)), _article(rng, names))
    request = f"Build a one-page site for {brand}, our {category}, with these features:\n"
    return Site(request + "\n".join(requests), html, faults)


def _article(rng: random.Random, names: Sequence[str]) -> str:
    subject = rng.choice(names)
    text = "\n".join(f"  <p>{form.format(subject)}</p>" for form in rng.sample(_SENTENCES, 5))
    return f"<article>\n  <h3>The story of the {subject}</h3>\n{text}\n</article>"


def _fill(template: str, values: Mapping[str, object]) -> str:
    return re.sub(r"\{\{(\w+)\}\}", lambda match: str(values[match[1]]), template)
