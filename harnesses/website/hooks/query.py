import re, datetime
BASE = "http://site.test/admin"
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
MON = r"(january|february|march|april|may|june|july|august|september|october|november|december|jan|feb|mar|apr|jun|jul|aug|sept|sep|oct|nov|dec)\b\.?"
WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()
ORDS = "second third fourth fifth sixth seventh eighth ninth tenth".split()
NUM = ["Grand Total", "Price", "Quantity", "Stars", "Results", "Uses", "Shipping"]
ITEM = ["Product", "SKU", "Price", "Quantity"]
# page: its number columns, and its headings under the names that the model uses
PAGES = {
    "orders": (["Grand Total"], {"Order": "ID", "Purchase Date": "Date"}),
    "invoices": (["Grand Total"], {"Invoice": "ID"}),
    "products": (["Price", "Quantity"], {"Name": "Product"}),
    "customers": ([], {"Name": "Customer"}),
    "reviews": (["Stars"], {"Nickname": "Customer", "Created": "Date"}),
    "search terms": (["Uses", "Results"], {}),
    "bestsellers": (["Quantity"], {"Units Ordered": "Quantity"}),
}
BEFORE = [(">=", "at least|no less than|no fewer than"), ("<=", "at most|up to|no more than"), (">", "over|above|more than|greater than|higher than|exceeding|exceeds?"), ("<", "under|below|less than|fewer than|lower than|cheaper than")]
AFTER = [(">=", "more|above|higher|better|up|over"), ("<=", "less|fewer|below|lower|worse|under")]

def sign_in():
    call_tool("browser_navigate", url=BASE)
    state = call_tool("browser_get_state")
    if state["title"] == "Sign in":
        at = {e["text"]: e["index"] for e in state["elements"]}
        call_tool("browser_type", index=at["Username"], text="admin")
        call_tool("browser_type", index=at["Password"], text="larch-4417")
        call_tool("browser_click", index=at["Sign in"])

def lines_of(path):
    call_tool("browser_navigate", url=BASE + "/" + path)
    text = call_tool("browser_get_content")
    if "[... cut" in text:
        hand_over("the page is cut short")
    return text, [l.split("\t") for l in text.split("\n") if "\t" in l]

def table(lines, page="search terms"):
    heads = [PAGES[page][1].get(h, h) for h in lines[0]] if lines else []
    return [dict(zip(heads, l)) for l in lines[1:]]

def grid(page):
    rows = []
    for n in range(1, 200):
        text, lines = lines_of(page.replace(" ", "-") + f"?size=100&page={n}")
        rows += table(lines, page)
        m = re.search(r"(\d+) records? found", text)
        if m and len(rows) == int(m.group(1)):
            return rows
        if not m or len(lines) < 2:
            break
    hand_over("could not read the whole table")

def number(text):
    return float(re.sub(r"[$,]", "", text))

def month(name):
    return MONTHS.index(name[:3].lower()) + 1

def stamp(row):
    p = re.split(r"[ ,:]+", row["Date"])
    return (int(p[2]) * 10000 + month(p[0]) * 100 + int(p[1])) * 10000 + (int(p[3]) % 12 + (12 if p[5] == "PM" else 0)) * 100 + int(p[4])

def shift(d, n):
    t = datetime.date(d // 10000, d // 100 % 100, d % 100) + datetime.timedelta(days=n)
    return t.year * 10000 + t.month * 100 + t.day

def period(text):
    """The dates in the text as (first, last) in YYYYMMDD, and the text without them."""
    spans = []
    years = re.findall(r"\b20[12]\d\b", text)
    for i, w in enumerate(["first|1st", "second|2nd", "third|3rd", "fourth|4th|last"]):
        text = re.sub(f"({w}) quarter|quarter {i + 1}", f"q{i + 1}", text)
    Y = r"(?:,? (?:of )?(20\d\d))?\b"
    forms = [("ymd", r"\b(20\d\d)-(\d\d)(?:-(\d\d))?\b"), ("mdy", r"\b(\d\d?)/(?:(\d\d?)/)?(20\d\d)\b"),
             ("mdy", r"\b" + MON + r" (\d\d?)(?:st|nd|rd|th)?\b" + Y), ("dmy", r"\b(\d\d?)(?:st|nd|rd|th)? " + MON + Y),
             ("qy", r"\bq([1-4])" + Y), ("my", r"\b" + MON + Y), ("y", r"(?<![$#])\b(20[12]\d)\b")]
    for kind, pattern in forms if years else []:
        for m in list(re.finditer(pattern, text)):
            if m.group(0) == "may" and re.match(r" (i|we|be|have)\b", text[m.end():]):
                continue
            g = dict(zip(list(kind), m.groups()))
            y = int(g.get("y") or years[-1]) * 10000
            a, b = 1, 12
            if "q" in g:
                a, b = int(g["q"]) * 3 - 2, int(g["q"]) * 3
            elif "m" in g:
                a = int(g["m"]) if g["m"].isdigit() else month(g["m"])
                b = a
            if b > 12:
                hand_over("unclear date")
            end = shift(y + b // 12 * 10000 + (b % 12 + 1) * 100 + 1, -1) % 100
            spans.append((m.start(), y + a * 100 + int(g.get("d") or 1), y + b * 100 + int(g.get("d") or end)))
            text = text[:m.start()] + " " * len(m.group(0)) + text[m.end():]
    if re.search(r"\b(today|yesterday|half|ago|(this|last|past|each|per|which|what) (\d+ )?(day|week|month|year)s?)\b|\b(in|of|during) " + MON, text):
        hand_over("a period that cannot be worked out")
    if not spans:
        return None, text
    spans = sorted(spans)
    at, a, b = spans[0]
    if len(spans) == 2 and a <= spans[1][2] and ("between" in text or re.search(r"\b(to|through|until)\b|[-–]", text[at:spans[1][0]])):
        return (a, spans[1][2]), text
    if len(spans) > 1:
        hand_over("several periods")
    word = ([""] + text[:at].split())[-1]
    return {"before": (20000101, shift(a, -1)), "after": (shift(b, 1), 20991231), "since": (a, 20991231), "until": (20000101, b)}.get(word, (a, b)), text

def word(value):
    return r"(?<!\w)" + re.escape(value) + r"s?(?!\w)"

def ask(question, choices):
    return choices[0] if len(choices) == 1 else ask_model(f'"{REQUEST}"\n{question}', choices=choices)

def measure(page):
    names = {"Price": "price", "Quantity": "stock quantity", "Uses": "popularity", "Results": "number of results"}
    options = {names.get(c, c): c for c in PAGES[page][0]}
    if not options:
        hand_over("this page has no amounts")
    return options[ask("Is this about " + " or ".join(list(options)) + "?", list(options))]

def conditions(page, rows, text, sort):
    """Parse the names, ids and amounts. Returns (conditions, how many, which rank)."""
    where, take, nth = [], None, None
    for col in ["Email", "SKU", "Product", "Customer", "Search Query", "Status"]:
        if col in rows[0]:
            values = sorted({r[col].lower() for r in rows}, key=lambda v: -len(v))
            for v in values:
                m = re.search(word(v), text) if v in text else None
                if m and col == "Search Query" and re.search("[\"']" + r"(\w+ " + v + "|" + v + r" \w+)", text):
                    continue
                if m:
                    no = re.search(r"(\bnot|\bnon|n't|except|excluding|other than)[ -](yet |been |the |counting )*\"?$", text[:m.start()])
                    where.append((col, "!=" if no else "=", v))
                    text = re.sub(word(v), " ", text[:no.start()] + text[m.start():] if no else text)
    if page == "orders":
        for r in grid("products") if re.search(r"[A-Z]\w+ [A-Z]", REQUEST[1:]) and "Customer" not in [w[0] for w in where] else []:
            if r["Product"].lower() in text:
                where.append(("Product", "=", r["Product"].lower()))
                text = re.sub(word(r["Product"].lower()), " ", text)
    for col, pattern in [("Email", r"[\w.+-]+@[\w.]+\w"), ("SKU", r"\b[a-z]{2}-\d{3,}"), ("Phone", r"(?:\+1[ -]?)?\(?\b[1-9]\d\d\)?[ .-]?\d{3}[ .-]?\d{4}\b")]:
        for v in re.findall(pattern, text):
            where.append((col, "=", re.sub(r"\D", "", v)[-10:] if col == "Phone" else v))
            text = text.replace(v, " ")
    named = {"orders": "Customer", "invoices": "Customer", "customers": "Customer", "search terms": "Search Query"}.get(page, "Product")
    for v in re.findall(r"(?<!\w)[\"']([^\"']*)[\"'](?!\w)", text):
        if v.strip():
            if "status" in text and "Status" not in [w[0] for w in where]:
                where.append(("Status", "=", v))
            else:
                where.append(("Review" if page == "reviews" else named, "=" if page == "search terms" else "contains", v.strip()))
            text = text.replace(v, " ")
    # Names that the table does not hold in full.
    for v in re.findall(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*", REQUEST):
        v = v.lower()
        if v in text and v not in (" ".join(list(rows[0]) + list(PAGES[page][1]) + list(PAGES) + NUM) + " bestsellers report units ordered lifetime").lower():
            where.append((named, "contains", v))
            text = text.replace(v, " ")
    if named in rows[0]:
        for v in sorted({p for r in rows for p in r[named].lower().split()}):
            if re.search(word(v), text):
                where.append((named, "contains", v))
    if page == "reviews":
        topics = {t for r in rows for t in re.findall(r"\b[Tt]he (\w+)", r["Review"])}
        said = [t for t in sorted(topics) if re.search(word(t), text.replace("color", "colour").replace("size", "sizing"))]
        for t in said:
            how = "any" if re.search("mention|contain", text) else ask(f"What feeling about the {t} is this asking about?", ["negative", "positive", "any"])
            where.append(("Review", "contains" if how.startswith("any") else how, t))
        m = re.search(r"\b(?:mention\w*|contain\w*|word|term) (?:the )?(?:word |term )?([a-z]+)", text)
        if m and "Review" not in [w[0] for w in where]:
            where.append(("Review", "contains", m.group(1)))
        if "Status" not in [w[0] for w in where] and re.search(r"approv|reject|moderat|wait", text):
            where.append(("Status", "=", ask("Which review status is meant?", ["pending", "approved", "not approved"])))
    text = re.sub(r"out of stock|sold out|no stock", "0 units", text).replace("no results", "0 results")
    text = re.sub(r"(which|the|that|this|number) one\b(?![ -]star)|#1\b(?= (best|sell|prod))", " ", text)
    for i, w in enumerate(WORDS):
        text = re.sub(r"\b" + w + r"\b", str(i), text)
    for i, w in enumerate(ORDS):
        text = re.sub(r"\b" + w + r"\b", f"{i + 2}th", text)
    text = re.sub(r"between (\$?[\d.,]+) and (\$?[\d.,]+)( \w+)?", r"at least \1\3 at most \2\3", text)
    for m in re.finditer(r"\d+(?:,\d{3})*(?:\.\d+)?", text):
        n, left, right = number(m.group(0)), text[:m.start()], text[m.end():]
        op = ([o for o, p in BEFORE if re.search(r"\b(" + p + r") \$?$", left)] + [o for o, p in AFTER if re.match(r"([ -]\w+)? (or|and) (" + p + r")\b", right)] + ["="])[0]
        unit = [c for c, p in [("Stars", "star"), ("Quantity", "unit|left|in stock"), ("Results", "result|hit"), ("Uses", "use|time"), ("Price", "dollar"), ("Grand Total", "dollar")] if c in PAGES[page][0] and (re.match(r"( or \w+)?[ -](" + p + ")", right) or (p == "dollar" and left.endswith("$")))]
        label = re.search(r"\b(order|invoice|review|customer|product|id)s? ?(number|no\.?|id)? ?#?$", left)
        if re.match(r"(st|nd|rd|th)\b", right):
            nth = int(n)
        elif unit:
            where.append((unit[0], op, n))
        elif op == "=" and (label or left.endswith("#") or re.match(r"0\d", m.group(0))):
            kind = label.group(1) if label else "id"
            if page == "invoices" and kind == "order":
                where.append(("Order", op, n))
            elif kind == "id" or page.startswith(kind):
                where.append(("ID", op, n))
            else:
                hand_over("the id belongs to another page")
        elif op == "=" and (sort != "none" or page in ["orders", "invoices", "bestsellers", "search terms"]) and take is None:
            take = int(n)
        elif op != "=" or page in ["products", "reviews"]:
            where.append((measure(page), op, n))
        else:
            hand_over("a number in the request is not accounted for")
    if re.search(r"\b(not|never|without|except|excluding|difference|percent\w*|ratio|median)\b", text) and not [w for w in where if w[1] == "negative"]:
        hand_over("a condition or calculation that is not supported")
    return where, take, nth

def keep(rows, col, op, val):
    if rows and col not in rows[0]:
        hand_over("cannot filter by " + col)
    if isinstance(val, float):
        ok = {"<": [-1], "<=": [-1, 0], ">": [1], ">=": [0, 1], "=": [0]}[op]
        return [r for r in rows if (1 if number(r[col]) > val else -1 if number(r[col]) < val else 0) in ok]
    if op in ["positive", "negative"]:
        said = sorted({s.strip() for r in rows for s in r[col].split(".") if val in s.lower()})
        if len(said) > 15:
            hand_over("too much to read")
        said = [s for s in said if ask_model(f'A review says: "{s}." Is that positive, negative or neutral?', choices=["positive", "negative", "neutral"]) == op]
        return [r for r in rows if any([s in r[col] for s in said])]
    if op == "contains":
        if col != "Review" and val.endswith("s"):
            val = val[:-1]
        return [r for r in rows if val in r[col].lower()]
    return [r for r in rows if (r[col].lower() == val) == (op == "=")]

def done(values):
    if not values:
        return {"task_type": "retrieve", "status": "NOT_FOUND_ERROR", "retrieved_data": None, "error_details": "No record matches the question."}
    return {"task_type": "retrieve", "status": "SUCCESS", "retrieved_data": [int(v) if isinstance(v, float) and v == int(v) else v for v in values], "error_details": None}

def after_answer(answer, calls):
    page, sort, show, calc = answer["page"], answer["sort"], answer["show"], answer["calc"]
    if page not in PAGES:
        hand_over("no page of the panel answers this")
    text = REQUEST.lower()
    for a, b in [("cancelled", "canceled"), ("completed", "complete"), ("unapproved", "not approved"), ("“", '"'), ("”", '"'), ("’", "'"), ("‘", "'")]:
        text = text.replace(a, b)
    span, text = period(text)
    sign_in()
    if page == "bestsellers":
        a, b = [f"{d // 100 % 100:02d}/{d % 100:02d}/{d // 10000}" for d in span or (20000101, 20991231)]
        rows = table(lines_of(f"bestsellers?from={a}&to={b}")[1], page)
        if sort in ["most often", "least often"]:
            sort = "highest" if sort == "most often" else "lowest"
    else:
        rows = grid(page)
    if not rows:
        return done([])
    if page == "search terms" and sort in ["most often", "least often"]:
        sort = "highest" if sort == "most often" else "lowest"
    if page == "orders" and show == "Order":
        show = "ID"
    columns = list(rows[0])
    where, take, nth = conditions(page, rows, text, sort)
    if sort == "none" and (take or nth or (page == "bestsellers" and show == "Product" and calc != "count" and not where)):
        options = (["newest", "oldest"] if "Date" in columns else []) + ["highest", "lowest"]
        sort = ask(f"Which {page} does this ask for: the " + ", the ".join(options) + "?", options)
    if sort != "none" and show not in NUM and show != "records":
        calc = "list"
    fixed = [w[0] for w in where if w[1] == "="]
    if calc == "list" and fixed.count(show) == 1:  # the request already gives that value
        show = ask("What kind of thing is the answer?", [c for c in columns if c not in fixed])
    if page == "orders" and show == "Product" and not where and sort not in ["newest", "oldest"]:
        if ask("What is wanted?", ["the top-selling product", "a list of all products bought"]).startswith("a list"):
            sort = "none"
        else:
            return after_answer({"page": "bestsellers", "sort": "highest", "show": show, "calc": "list"}, calls)
    inner = [w for w in where if page == "orders" and w[0] in ITEM]
    for col, op, val in sorted([w for w in where if w not in inner], key=lambda w: w[0] == "Review"):
        if page in ["orders", "invoices"] and col in ["Email", "Phone"]:
            names = [r["Customer"] for r in keep(grid("customers"), col, op, val)]
            rows = [r for r in rows if r["Customer"] in names]
        else:
            either = {w[2] for w in where if w[0] == col and w[1] == "="} if op == "=" else [val]
            rows = [r for v in either for r in keep(rows, col, op, v)]
    if "Date" not in columns and ((span and page != "bestsellers") or sort in ["newest", "oldest"]):
        hand_over("this page has no dates")
    if span and page != "bestsellers":
        rows = [r for r in rows if span[0] <= stamp(r) // 10000 <= span[1]]
    def items(r):
        found = table(lines_of(f"order?id={int(r['ID'])}")[1][2:])
        for col, op, val in inner:
            found = keep(found, col, op, val)
        return found
    if inner:
        rows = [r for r in rows if items(r)]
    if sort != "none" and rows:
        if sort in ["newest", "oldest"]:
            keyed = [(stamp(r), r) for r in rows]
        elif sort in ["highest", "lowest"]:
            if page == "reviews" and show == "Product":
                hand_over("ranking products by rating is not supported")
            by = show if show in PAGES[page][0] else measure(page)
            keyed = [(number(r[by]), r) for r in rows]
        else:
            by = "Customer" if show in ["Email", "Phone"] else show
            if by not in ["Customer", "Product", "Status"] or by not in columns or page in ["customers", "products"] or (sort == "most spent" and "Grand Total" not in columns):
                hand_over("unclear grouping")
            groups = {}
            for r in rows:
                groups[r[by]] = (groups.get(r[by], (0, r))[0] + (number(r["Grand Total"]) if sort == "most spent" else 1), r)
            keyed = list(groups.values())
        keyed = sorted(keyed, key=lambda k: k[0], reverse=sort.split()[0] in ["newest", "highest", "most"])
        if take:
            keyed = keyed[:take]
        elif calc == "count" or (calc != "list" and page != "bestsellers" and show not in ITEM):
            hand_over("unclear how many records are meant")
        else:
            n = nth or 1
            keyed = [k for k in keyed if n <= len(keyed) and k[0] == keyed[n - 1][0]]
        rows = [k[1] for k in keyed]
    if page == "orders" and show in ITEM:
        rows = [i for r in rows for i in items(r)]
    elif page == "orders" and show in ["Email", "Shipping"]:
        rows = [table(lines_of(f"order?id={int(r['ID'])}")[1][:2])[0] for r in rows]
    if calc == "count" and not (show in ["Quantity", "Uses", "Results"] and (len(rows) == 1 or page in ["orders", "bestsellers"])):
        return done([len({r[show] for r in rows}) if show == "Customer" and page == "orders" else len(rows)])
    if rows and show not in rows[0]:
        hand_over("this page does not show " + show)
    values = [number(r[show]) if show in NUM else r[show] for r in rows]
    if calc == "list" or not values:
        return done(values if show in NUM and (take or sort == "none") else list({v: 1 for v in values}))
    if show not in NUM:
        hand_over("cannot add up " + show)
    return done([round(sum(values) / (len(values) if calc == "average" else 1), 2)])
